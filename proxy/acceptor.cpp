#include "proxy/acceptor.hpp"

#include <sys/socket.h>

#include "os/notice.hpp"

namespace egressd {
namespace {

constexpr int most_for_a_worker = 4;
constexpr std::chrono::milliseconds look_interval{250};

}  // namespace

void Acceptor::add(Listener listener) {
  ListenSocket& listen_socket = *sockets_.emplace_back(std::make_shared<ListenSocket>());
  if (listener.kind == Listener::Kind::transparent)
    listen_socket.kind = ConnectionTarget::Kind::transparent;
  listen_socket.socket = std::move(listener.socket);
}

void Acceptor::open() {
  for (const auto& listen_socket : sockets_) {
    for (const auto& worker : workers_) {
      worker->listen([this, listen_socket, own = worker.get()](WorkerContext& state) {
        return watch_on_worker(listen_socket, state.loop, {state.recorder, own});
      });
    }
    watchers_.add(watch_on_main(listen_socket));
  }
}

void Acceptor::accept_pending() {
  for (const auto& listen_socket : sockets_) {
    int left = SOMAXCONN;
    while (left > 0 && take_guest(Lock(mutex_), *listen_socket, main_context_) == Arrival::taken)
      --left;
  }
}

void Acceptor::close(bool refuses_more) {
  const Lock lock(mutex_);
  is_closed_ = true;
  // A socket is closed only when the busiest worker has let go of it.
  for (const auto& listen_socket : sockets_) {
    if (refuses_more) shutdown(listen_socket->socket.get(), SHUT_RDWR);
  }
  sockets_.clear();
  watchers_.cancel();
  for (const auto& worker : workers_) worker->stop_listening();
}

Task<> Acceptor::accept_dns(FileDescriptor socket, std::function<void(Accepted)> answer) {
  return accept_connections(
      loop_, std::move(socket), [this, answer = std::move(answer)](int listener) {
        Lock lock(mutex_);
        return admit_one(lock, listener, Record::Kind::dns, main_context_, [&](Accepted accepted) {
          lock.unlock();
          answer(std::move(accepted));
        });
      });
}

Task<> Acceptor::watch_on_worker(std::shared_ptr<ListenSocket> listen_socket, EventLoop& loop,
                                 AcceptContext context) {
  WatchedFd listener(loop, WatchedFd::SharedListener{listen_socket->socket.get()});
  while (true) {
    listener.watch_for_new_bytes();
    co_await listener.activity().wait();
    if (listen_socket->is_left_to_main || empties_at_once(*listen_socket, context)) continue;
    if (!listen_socket->is_left_to_main.exchange(true))
      loop_.post([this] { main_is_needed_.raise(); });
  }
}

bool Acceptor::empties_at_once(const ListenSocket& listen_socket, const AcceptContext& context) {
  for (int count = 0; count < most_for_a_worker; ++count) {
    Lock lock(mutex_, std::try_to_lock);
    if (!lock) return false;
    const Arrival arrival = take_guest(std::move(lock), listen_socket, context);
    if (!has_pending_connection(listen_socket.socket.get())) return true;
    if (arrival != Arrival::taken) return false;
  }
  return false;
}

// No connection wakes it. It looks when a worker asks, and now and then in case all are busy.
Task<> Acceptor::watch_on_main(std::shared_ptr<ListenSocket> listen_socket) {
  const Take take = [this, &listen_socket](int /*listener*/) {
    return take_guest(Lock(mutex_), *listen_socket, main_context_);
  };
  Timer sweep(loop_, main_is_needed_);
  while (true) {
    listen_socket->is_left_to_main =
        false;  // first, so that the look sees what a worker passed over
    if (has_pending_connection(listen_socket->socket.get())) {
      listen_socket->is_left_to_main = true;
      try {
        co_await empty_queue(loop_, listen_socket->socket.get(), take);
        co_await yield_turn(loop_);
        continue;
      } catch (const std::exception& error) {
        // Were this task to end, the workers would leave the listener to nobody.
        notice_internal_error(error);
      }
    }
    sweep.set(look_interval);
    co_await main_is_needed_.wait();
  }
}

Arrival Acceptor::take_guest(Lock lock, const ListenSocket& listen_socket,
                             const AcceptContext& context) {
  if (is_closed_) return Arrival::none;
  return admit_one(lock, listen_socket.socket.get(), Record::Kind::connect, context,
                   [&](Accepted accepted) {
                     least_busy(context.worker).adopt(std::move(accepted), listen_socket.kind);
                   });
}

Arrival Acceptor::admit_one(Lock& lock, int listener, Record::Kind kind,
                            const AcceptContext& context,
                            const std::function<void(Accepted)>& pass_on) {
  if (!admission_.has_caught_up()) return Arrival::must_wait;
  return accept_one(listener, [&](FileDescriptor socket, const Endpoint& client) {
    const ClientInfo client_info = sandbox_table_.arrival_from(client);
    const Sandbox& sandbox = sandbox_table_.identify(client_info);
    auto ticket = admission_.admit(sandbox, client.address, socket.get());
    std::optional<Reason> refused;
    if (!ticket) {
      refused = ticket.error();
    } else if (kind == Record::Kind::dns && !sandbox.is_nobody()) {
      if (const Outcome entered = (*ticket)->enter(sandbox); !entered)
        refused = entered.error().reason;
    }
    if (!refused) return pass_on({std::move(socket), client_info, std::move(*ticket)});
    lock.unlock();
    context.recorder.record(
        sandbox,
        {.kind = kind, .id = context.recorder.new_id(), .client = client, .reason = refused});
  });
}

Worker& Acceptor::least_busy(Worker* preferred) const {
  Worker* best = preferred != nullptr ? preferred : workers_.front().get();
  for (const auto& worker : workers_) {
    if (worker->load() < best->load()) best = worker.get();
  }
  return *best;
}

}  // namespace egressd
