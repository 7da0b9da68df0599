// What coroutines.query must refuse, marked with the name of the form, and what it must accept.
// This file is parsed and never built.
#include <coroutine>

struct Task {
  struct promise_type {
    Task get_return_object();
    std::suspend_always initial_suspend();
    std::suspend_always final_suspend() noexcept;
    void return_void();
    void unhandled_exception();
  };
  bool await_ready();
  void await_suspend(std::coroutine_handle<>);
  int await_resume();
};

struct Pair {
  int first;
  int second;
};

template <typename Argument>
Task f(Argument) {
  return {};
}
int plain(int x);

Task accepted(int x) {
  co_await f(x);
  auto y = co_await f(x);
  y = co_await f(plain(x));
  if (y) co_await f(x);
  while (y) y = co_await f(x);
  auto lambda = [x] { return x; };
  co_await f(lambda);
  Pair pair{x, y ? 1 : 2};
  co_await f(pair);
}

// clang-format off
Task refused(int x) {
  co_await f([x] { return x; });           // bad: holds a lambda
  co_await f(Pair{x, x});                  // bad: holds a braced list
  co_await f<Pair>({.first = x});          // bad: holds a braced list
  auto y = co_await f(x ? 1 : 2);          // bad: holds a ?:
  Pair pair{co_await f(x), y};             // bad: stands in a braced list
  if (co_await f(x)) {}                    // bad: stands in a condition
  if (!co_await f(x)) {}                   // bad: stands in a condition
  while (co_await f(x)) {}                 // bad: stands in a condition
  do {} while (co_await f(x) > 0);         // bad: stands in a condition
  for (; co_await f(x);) {}                // bad: stands in a condition
  switch (co_await f(x)) {}                // bad: stands in a condition
  y = x ? co_await f(x) : 0;               // bad: stands in a condition
  y = x && co_await f(x);                  // bad: stands in a condition
}

template <typename Value>
Task refused_in_a_template(Value x) {
  co_await f([x] { return x; });           // bad: holds a lambda
}
// clang-format on
