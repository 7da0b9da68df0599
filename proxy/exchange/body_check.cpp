#include "proxy/exchange/body_check.hpp"

#include "policy/request/forwarding.hpp"

namespace egressd {

Task<Outcome> BodyCheck::run(EventLoop& loop) {
  const bool has_body = !judged_.head.body.is_empty();
  if (has_body) {
    Outcome read = co_await held_.hold(loop, judged_.head);
    if (!read) co_return read;
  }
  BodyVerdict verdict = judge();
  if (verdict) co_return Outcome();
  reply_ = std::move(verdict.error().reply);
  if (has_body && reply_ && reply_->status == 200) {
    // git reads the reply only when it has sent its whole pack. However that ends, this is refused.
    [[maybe_unused]] const Outcome discarded = co_await held_.discard(loop);
  }
  co_return tl::unexpected(std::move(verdict.error().refusal));
}

// As forwarded, since a guest can have a field dropped by naming it in Connection.
BodyVerdict BodyCheck::judge() const {
  const ForwardedRequest forwarded(judged_.head, judged_.target, judged_.permit);
  return judge_body(judged_.permit.rule(), forwarded.request(), held_.text());
}

}  // namespace egressd
