#include <gtest/gtest.h>

#include <string>
#include <utility>
#include <vector>

#include "wire/http2_head.hpp"
#include "wire/message_ends.hpp"

namespace egressd {
namespace {

using namespace std::string_literals;
using Pairs = std::vector<std::pair<std::string, std::string>>;

HeaderBlock block_of(const Pairs& pairs) {
  HeaderBlock block;
  for (const auto& [name, value] : pairs) block.add(name, value);
  return block;
}

// A valid request, with `changes` in place of the pseudo-headers that they name.
HeaderBlock request_with(const Pairs& changes) {
  Pairs all{{":method", "POST"}, {":scheme", "https"}, {":authority", "a.example"}, {":path", "/"}};
  for (const auto& change : changes)
    std::erase_if(all, [&](const auto& pair) { return pair.first == change.first; });
  all.insert(all.end(), changes.begin(), changes.end());
  return block_of(all);
}

TEST(Http2Head, RefusesWhatHttp1WouldMisread) {
  const std::vector<Pairs> table{{{"x", "a\r\ny: b"}},
                                 {{"x", "a\nb"}},
                                 {{"x", "a\0b"s}},
                                 {{"x", " a"}},
                                 {{"X", "a"}},
                                 {{"x y", "a"}},
                                 {{"x:y", "a"}},
                                 {{"", "a"}},
                                 {{"connection", "close"}},
                                 {{"transfer-encoding", "chunked"}},
                                 {{"upgrade", "h2c"}},
                                 {{"content-length", "1"}},
                                 {{":method", "GET /"}},
                                 {{":path", "/ HTTP/1.1"}},
                                 {{":path", "http://b.example/"}},
                                 {{":path", "/a"}, {":path", "/b"}},
                                 {{":authority", "a.example/b"}},
                                 {{":scheme", "http://b/"}},
                                 {{":status", "200"}},
                                 {{":protocol", "websocket"}},
                                 {{"host", "a.example"}, {"host", "a.example"}}};
  ASSERT_TRUE(request_with({}).as_request(true, "https"));
  for (const Pairs& changes : table)
    EXPECT_FALSE(request_with(changes).as_request(true, "https"))
        << testing::PrintToString(changes);
}

TEST(Http2Head, FramesABodyByTheStream) {
  EXPECT_TRUE(request_with({}).as_request(true, "https")->body.is_empty());
  EXPECT_EQ(request_with({}).as_request(false, "https")->body.kind, BodySize::Kind::chunked);
  EXPECT_EQ(request_with({{"content-length", "7"}}).as_request(false, "https")->body.length, 7U);
}

TEST(Http2Head, NamesTheLimitThatWasPassed) {
  const std::string large(40000, 'a');
  EXPECT_EQ(request_with({{"x", large}}).as_request(true, "https").error().kind,
            HeadError::Kind::head_too_large);
  EXPECT_EQ(request_with({{":path", "/" + large}}).as_request(true, "https").error().kind,
            HeadError::Kind::target_too_long);
}

TEST(Http2Head, ReadsRepliesAndTrailers) {
  const HeaderBlock declared = block_of({{":status", "200"}, {"content-length", "3"}});
  EXPECT_EQ(declared.as_response(false, false)->body.length, 3U);
  EXPECT_FALSE(declared.as_response(true, false));
  EXPECT_TRUE(declared.as_response(true, true));
  EXPECT_FALSE(block_of({{"x", "a"}}).as_response(true, false));
  EXPECT_EQ(block_of({{"grpc-status", "0"}}).as_trailers()->fields.size(), 1U);
  EXPECT_FALSE(block_of({{"x", "a\r\n"}}).as_trailers());
}

TEST(MessageEnds, FindsTheEndWhereverTheBytesAreSplit) {
  using Framing = MessageEnds::Framing;
  const std::vector<std::pair<Framing, std::string>> table{
      {Framing::grpc, "\0\0\0\0\0"s},
      {Framing::grpc, "\1\0\0\1\0"s + std::string(256, 'a')},
      {Framing::websocket, "\x81\0"s},
      {Framing::websocket, "\x81\x82KKKKhi"s},
      {Framing::websocket, "\x82\x7e\1\0"s + std::string(256, 'a')},
      {Framing::websocket, "\x82\x7f\0\0\0\0\0\0\0\2hi"s}};
  for (const auto& [framing, message] : table) {
    MessageEnds ends(framing);
    for (std::size_t split = 1; split < message.size(); ++split) {
      EXPECT_FALSE(ends.feed(message.substr(0, split))) << split;
      EXPECT_TRUE(ends.feed(message.substr(split) + message)) << split;
    }
  }
}

}  // namespace
}  // namespace egressd
