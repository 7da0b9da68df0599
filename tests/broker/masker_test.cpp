#include "broker/masker.hpp"

#include <gtest/gtest.h>

#include <random>

namespace egressd {
namespace {

std::shared_ptr<const Token> token_of(std::string_view secret, CredentialPlace place = {}) {
  return std::make_shared<const Token>(CredentialSettings{.place = std::move(place)},
                                       Secret::parse(secret).value());
}

std::string feed(Masker& masker, std::string piece) {
  const Masked masked = masker.feed(piece);
  return std::string(masked.earlier).append(masked.current);
}

std::string streamed(const std::shared_ptr<const Token>& token, const std::string& text,
                     std::size_t piece_size) {
  Masker masker(token);
  std::string out;
  for (std::size_t at = 0; at < text.size(); at += piece_size) {
    out += feed(masker, text.substr(at, piece_size));
  }
  return out.append(masker.finish());
}

TEST(Masker, MasksEachFormAtEverySplit) {
  const auto token = token_of(R"(k/e+y"???)", {CredentialPlace::Kind::basic, "u"});
  for (const std::string form :
       {R"(k/e+y"???)", "k%2Fe%2By%22%3F%3F%3F", "k%2fe%2by%22%3f%3f%3f", R"(k/e+y\"???)",
        R"(k\/e+y\"???)", "dTprL2UreSI/Pz8=", R"(dTprL2UreSI\/Pz8=)", "dTprL2UreSI%2FPz8%3D"}) {
    std::string text = std::string("k/e <").append(form).append(form).append("> k/e");
    const std::string expected = "k/e <" + std::string(2 * form.size(), '*') + "> k/e";
    for (std::size_t size = 1; size <= text.size(); ++size) {
      ASSERT_EQ(streamed(token, text, size), expected) << form << " in pieces of " << size;
    }
    token->mask(text);
    EXPECT_EQ(text, expected);
  }
}

TEST(Masker, HoldsOnlyWhatMayStartTheSecret) {
  const auto token = token_of("sk-canary");
  const std::vector<std::pair<std::string, std::string>> cases{
      {"data: sk-can\n\n", "data: sk-can\n\n"},
      {"50% sk-\r", "50% sk-\r"},
      {"the sky", "the sky"},
      {"a sk-canary", "a *********"},
      {"a sk-orange", "a sk-orange"},
      {"a sk-can", "a "},
      {"tokens", "token"},
      {"", ""}};
  for (const auto& [piece, passed] : cases) {
    Masker masker(token);
    EXPECT_EQ(feed(masker, piece), passed);
    EXPECT_EQ(masker.finish(), piece.substr(passed.size()));
  }
}

TEST(Masker, ARightGuessIsHeldLikeAWrongOne) {
  const auto token = token_of("sk-canary");
  for (const char* guess : {"a sk-c", "a sk-x", "a sk-canar", "a sk-canax"}) {
    Masker masker(token);
    EXPECT_EQ(feed(masker, guess), "a ");
  }
}

TEST(Masker, WorksInPlace) {
  Masker masker(token_of("sk-canary"));
  std::string piece = "an sk-canary here\n";
  const Masked masked = masker.feed(piece);
  EXPECT_TRUE(masked.earlier.empty());
  EXPECT_EQ(masked.current.data(), piece.data());
  EXPECT_EQ(piece, "an ********* here\n");
}

TEST(Masker, CopesWithASecretThatOverlapsItself) {
  const std::string run(max_secret_size - 1, 'a');
  const std::string text(1 << 19, 'a');
  EXPECT_EQ(streamed(token_of(run + 'b'), text, 20000), text);
  EXPECT_EQ(streamed(token_of(run), text, 20000), std::string(text.size(), '*'));
}

std::string with_slash_as(const std::string& text, const char* slash) {
  std::string out;
  for (const char c : text) out += c == '/' ? slash : std::string(1, c);
  return out;
}

TEST(Masker, AgreesWithAPlainSearchHoweverTheBodyIsSplit) {
  std::mt19937 random(2);
  for (int round = 0; round < 3000; ++round) {
    std::string secret;
    for (auto size = 1 + random() % 7; size > 0; --size) secret += "aab/"[random() % 4];
    std::vector<std::string> forms;
    for (const char* slash : {"/", "%2F", "%2f", "\\/"})
      forms.push_back(with_slash_as(secret, slash));

    std::string text;
    while (text.size() < 60) {
      text += forms[random() % 4].substr(0, 1 + random() % 16);
      if (random() % 3 == 0) text += "ab/*\n"[random() % 5];
    }
    std::string expected = text;
    for (const std::string& form : forms) {
      for (auto at = text.find(form); at != std::string::npos; at = text.find(form, at + 1)) {
        expected.replace(at, form.size(), form.size(), '*');
      }
    }

    Masker masker(token_of(secret));
    std::string out;
    for (std::size_t at = 0; at < text.size();) {
      const std::string piece = text.substr(at, random() % (round % 2 == 0 ? 4 : 30));
      at += piece.size();
      out += feed(masker, piece);
      ASSERT_LT(at - out.size(), piece.ends_with('\n') ? 1 : forms[1].size());
    }
    ASSERT_EQ(out.append(masker.finish()), expected) << secret << " in " << text;
  }
}

}  // namespace
}  // namespace egressd
