#include <gtest/gtest.h>

#include <stdexcept>
#include <thread>

#include <future>
#include "os/io/background_thread.hpp"
#include "os/io/task_group.hpp"

namespace egressd {
namespace {

using namespace std::chrono_literals;

// Counts the coroutine frames that hold a copy of it.
using Witness = std::shared_ptr<int>;

Task<int> answer_after(Event& signal, Witness wakes) {
  co_await signal.wait();
  ++*wakes;
  co_return 42;
}

Task<> store(Task<int> task, int& result) { result = co_await std::move(task); }

Task<int> answer_at_once() { co_return 7; }

Task<> throw_after(Event& signal) {
  co_await signal.wait();
  throw std::runtime_error("broken\n");
}

Task<> catch_from(Task<> task, std::string& message) {
  try {
    co_await std::move(task);
  } catch (const std::runtime_error& error) {
    message = error.what();
  }
}

Task<> count_wakes(Event& first, Event& second, Witness wakes) {
  while (true) {
    co_await first.wait_or(second);
    ++*wakes;
  }
}

Task<> cancel_after(Event& signal, Task<int>& victim) {
  co_await signal.wait();
  victim = {};
}

class Loop : public testing::Test {
 protected:
  // A loop runs once, so each step is posted after the last, and after whatever that one woke.
  void run(std::initializer_list<std::function<void()>> steps) {
    for (const auto& step : steps) loop.post(step);
    loop.post([this] { loop.stop(); });
    loop.run();
  }

  long frames() const { return wakes.use_count() - 1; }

  EventLoop loop;
  Event signal{loop};
  Event other{loop};
  Witness wakes = std::make_shared<int>(0);
  int result = 0;
};

TEST_F(Loop, ATaskStartsWhenCalled) {
  const Task<> task = store(answer_at_once(), result);
  EXPECT_TRUE(task.await_ready());
  EXPECT_EQ(result, 7);
}

TEST_F(Loop, ATaskIsResumedByTheLoopAndNotByTheRaise) {
  const Task<> task = store(answer_after(signal, wakes), result);
  signal.raise();
  EXPECT_EQ(result, 0);
  run({});
  EXPECT_EQ(result, 42);
}

TEST_F(Loop, AnExceptionReachesTheAwaiter) {
  std::string message;
  const Task<> task = catch_from(throw_after(signal), message);
  run({[this] { signal.raise(); }});
  EXPECT_EQ(message, "broken\n");
}

TEST_F(Loop, DestroyingATaskCancelsItAndWhatItAwaits) {
  Task<> task = store(answer_after(signal, wakes), result);
  EXPECT_EQ(frames(), 1);
  task = {};
  EXPECT_EQ(frames(), 0);
  run({[this] { signal.raise(); }});
  EXPECT_EQ(*wakes, 0);
  EXPECT_EQ(result, 0);
}

TEST_F(Loop, ATaskThatIsCancelledAfterItsWakeIsNotResumed) {
  Task<int> victim;
  const Task<> first = cancel_after(signal, victim);
  victim = answer_after(signal, wakes);
  run({[this] { signal.raise(); }});
  EXPECT_EQ(frames(), 0);
  EXPECT_EQ(*wakes, 0);
}

TEST_F(Loop, ASignalHasNoMemoryAndWakesEveryWaiter) {
  signal.raise();
  const Task<int> first = answer_after(signal, wakes);
  const Task<int> second = answer_after(signal, wakes);
  run({[this] { EXPECT_EQ(*wakes, 0); }, [this] { signal.raise(); }});
  EXPECT_EQ(*wakes, 2);
}

TEST_F(Loop, WaitOrWakesOnceForEitherSignalOrBoth) {
  const Task<> task = count_wakes(signal, other, wakes);
  run({[this] { signal.raise(); }, [this] { EXPECT_EQ(*wakes, 1); }, [this] { other.raise(); },
       [this] { EXPECT_EQ(*wakes, 2); },
       [this] {
         signal.raise();
         other.raise();
       }});
  EXPECT_EQ(*wakes, 3);
}

TEST_F(Loop, AWaiterCanBeCancelledAfterItsSignalIsGone) {
  auto brief = std::make_unique<Event>(loop);
  Task<> task = count_wakes(signal, *brief, wakes);
  brief.reset();
  task = {};
  run({[this] { signal.raise(); }});
  EXPECT_EQ(frames(), 0);
  EXPECT_EQ(*wakes, 0);
}

TEST_F(Loop, AGroupFreesTasksThatEndAndSaysSo) {
  TaskGroup group(loop);
  const Witness changes = std::make_shared<int>(0);
  group.add(store(answer_at_once(), result));
  EXPECT_EQ(group.size(), 0U);
  const Task<> watcher = count_wakes(group.changed(), other, changes);
  group.add(store(answer_after(signal, wakes), result));
  EXPECT_EQ(group.size(), 1U);
  run({[this] { signal.raise(); }});
  EXPECT_EQ(result, 42);
  EXPECT_EQ(group.size(), 0U);
  EXPECT_EQ(frames(), 0);
  EXPECT_EQ(*changes, 1);
}

TEST_F(Loop, AGroupCancelsOnRequestAndWhenDestroyed) {
  {
    TaskGroup group(loop);
    group.add(count_wakes(signal, other, wakes));
    group.cancel();
    EXPECT_EQ(frames(), 0);
    group.add(count_wakes(signal, other, wakes));
    EXPECT_EQ(frames(), 1);
  }
  EXPECT_EQ(frames(), 0);
  run({[this] { signal.raise(); }});
  EXPECT_EQ(*wakes, 0);
}

TEST_F(Loop, AnExceptionInAGroupEndsOnlyItsOwnTask) {
  TaskGroup group(loop);
  group.add(throw_after(signal));
  group.add(count_wakes(signal, other, wakes));
  testing::internal::CaptureStderr();
  run({[this] { signal.raise(); }, [this] { signal.raise(); }});
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "egressd: internal error: broken\\x0a\n");
  EXPECT_EQ(group.size(), 1U);
  EXPECT_EQ(*wakes, 2);
}

TEST_F(Loop, AnotherThreadCanPostWork) {
  std::thread::id ran_on;
  const std::jthread poster([this, &ran_on] {
    loop.post([this, &ran_on] {
      ran_on = std::this_thread::get_id();
      loop.stop();
    });
  });
  loop.run();
  EXPECT_EQ(ran_on, std::this_thread::get_id());
}

TEST_F(Loop, ATimerFiresOnceAndNeverEarly) {
  const Task<> task = count_wakes(signal, other, wakes);
  Timer timer(loop, signal);
  Timer end(loop, [this] { loop.stop(); });
  const Clock::time_point start = loop.now();
  timer.set(0ms);
  end.set(2 * EventLoop::sweep_interval);
  EXPECT_FALSE(timer.expired());
  loop.run();
  EXPECT_GE(Clock::now() - start, 2 * EventLoop::sweep_interval);
  EXPECT_EQ(*wakes, 1);
  EXPECT_TRUE(timer.expired());
  timer.set(1h);
  EXPECT_FALSE(timer.expired());
}

TEST_F(Loop, SleepsUntilTheFirstTimerIsDue) {
  Timer distant(loop, [this] { ++result; });
  Timer end(loop, [this] { loop.stop(); });
  distant.set(1h);
  loop.post([&end] { end.set(6 * EventLoop::sweep_interval); });
  loop.run();
  EXPECT_EQ(result, 0);
  EXPECT_LE(loop.steps(), 3U);  // a turn and its posted work, and then the sweep
}

TEST_F(Loop, ATimerThatIsPushedBackAfterItsSweepWasPlannedStillFires) {
  Timer end(loop, [this] { loop.stop(); });
  Clock::time_point due;
  loop.post([this, &end, &due] {
    end.set(0ms);
    end.set(3 * EventLoop::sweep_interval);
    due = loop.now() + (3 * EventLoop::sweep_interval);
  });
  loop.run();
  EXPECT_GE(Clock::now(), due);
}

TEST_F(Loop, ATimerCanPushBackOrDestroyOthersThatAreDue) {
  const auto fire = [this] { ++result; };
  Timer pushed_back(loop, fire);
  auto destroyed = std::make_unique<Timer>(loop, fire);
  Timer first(loop, [&pushed_back, &destroyed] {
    pushed_back.set(1h);
    destroyed.reset();
  });
  for (Timer* timer : {&first, &pushed_back, destroyed.get()}) timer->set(0ms);
  run({});
  EXPECT_TRUE(first.expired());
  EXPECT_FALSE(pushed_back.expired());
  EXPECT_EQ(result, 0);
}

TEST_F(Loop, GoesOnAfterPostedWorkOrATimerThrows) {
  Timer last(loop, [this] { loop.stop(); });
  Timer failing(loop, [&last] {
    last.set({});
    throw std::bad_alloc();
  });
  loop.post([&failing] {
    failing.set({});
    throw std::bad_alloc();
  });
  loop.run();
  EXPECT_TRUE(last.expired());
}

Task<> store_and_stop(Task<std::string> task, std::string& result, EventLoop& loop) {
  result = co_await std::move(task);
  loop.stop();
}

TEST_F(Loop, RunsWhileBackgroundWorkWaitsForIt) {
  std::promise<std::string> from_loop;
  BackgroundThread thread;
  std::string text;
  const std::function work = [&from_loop] { return from_loop.get_future().get(); };
  const Task<> task = store_and_stop(thread.run(loop, work), text, loop);
  loop.post([&from_loop] { from_loop.set_value("served"); });
  loop.run();
  EXPECT_EQ(text, "served");
}

}  // namespace
}  // namespace egressd
