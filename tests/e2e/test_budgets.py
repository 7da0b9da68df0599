"""Budgets and rates, judged by what the origin received."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import http1, sandboxes
from harness.checks import assert_cut_off, assert_ok, assert_refused
from harness.sandboxes import A, A2, B, login
from harness.waiting import eventually, wait_for

HOST = "shared.example.com"
RULE = f'[[allow]]\nhost = ["{HOST}", "*.wild.example.com"]\nmethods = "*"\n'


def budget(line):
    return f"{RULE}[budget]\n{line}\n"


def test_requests_hold_across_workers(start_proxy, origin):
    proxy = start_proxy(budget('requests = "50/h"'), limits={"workers": 4})
    clients = [proxy.tunnel(HOST) for _ in range(8)]
    with ThreadPoolExecutor(len(clients)) as pool:
        batches = list(pool.map(lambda client: [client.get() for _ in range(20)], clients))
    refused = [reply for batch in batches for reply in batch if reply.status != 200]
    assert (len(origin.requests), len(refused)) == (50, 110)
    assert_refused(proxy, refused[0], "budget_exhausted", rule=HOST)
    assert 3500 < int(refused[0].header("Retry-After")) <= 3600
    proxy.wait_for_metric("egressd_requests_total", 110, reason="budget_exhausted")


def test_refusals_and_internal_pages_cost_nothing(start_proxy):
    proxy = start_proxy('[[deny]]\npaths = "/no"\n' + budget("requests = 1"))
    client = proxy.tunnel(HOST)
    assert client.get("/no").reason == "denied_by_rule"
    assert proxy.absolute("egressd.internal").get().status == 200
    assert_ok(client.get())
    reply = client.get()
    assert_refused(proxy, reply, "budget_exhausted")
    assert reply.header("Retry-After") is None  # A total never comes back.
    assert proxy.absolute("egressd.internal").get().status == 200


def test_room_comes_back(start_proxy):
    client = start_proxy(budget('requests = "1 per 200ms"')).tunnel(HOST)
    eventually(lambda: client.get().reason == "budget_exhausted", "a refusal")
    eventually(lambda: client.get().status == 200, "room")


@pytest.mark.parametrize(
    "target, headers, body",
    [
        ("/" + "x" * 600, {}, None),
        ("/?" + "x" * 600, {}, None),
        ("/", {"X-Data": "x" * 600}, None),
        ("/", {"x" * 600: ""}, None),
        ("/", {}, "x" * 600),
    ],
    ids=["path", "query", "value", "name", "body"],
)
def test_every_part_of_a_request_counts(start_proxy, origin, target, headers, body):
    proxy = start_proxy(budget('bytes_out = "1 kB/h"'))
    assert_ok(proxy.tunnel(HOST).request("POST", target, headers, body))
    reply = proxy.tunnel(HOST).request("POST", target, headers, body)
    assert_refused(proxy, reply, "budget_exhausted", bytes_out=0)
    assert len(origin.requests) == 1
    assert_ok(proxy.tunnel(HOST).get())


def test_a_name_is_charged_before_it_is_looked_up(start_proxy, resolver):
    proxy = start_proxy(budget('bytes_out = "100/h"'))
    assert_ok(proxy.tunnel("x" * 60 + ".wild.example.com").get())
    assert_refused(proxy, proxy.tunnel("y" * 60 + ".wild.example.com").get(), "budget_exhausted")
    assert set(resolver.names) == {"x" * 60 + ".wild.example.com"}


@pytest.mark.parametrize("answers_early", [False, True])
def test_an_upload_is_stopped_mid_stream(start_proxy, origin, answers_early):
    proxy = start_proxy(budget('bytes_out = "100 kB/h"'))
    if answers_early:
        origin.on("/")(lambda request: request.stream.send(http1.crlf("HTTP/1.1 200 OK||")))
    client = proxy.tunnel(HOST)
    client.send_request("POST", "/", {"Transfer-Encoding": "chunked"})
    client.send(http1.chunk("x" * 90_000))
    request = origin.only_request()
    eventually(lambda: len(request.body) == 90_000, "the first part")
    early = client.read_head() if answers_early else None
    client.send(http1.chunk("x" * 30_000) + http1.LAST_CHUNK)
    if early:
        assert_cut_off(early)
    else:
        assert_refused(proxy, client.read_reply(), "budget_exhausted")
    wait_for(request.stream.closed)
    assert not request.complete and len(request.body) < 100_000
    assert proxy.log.wait_for(reason="budget_exhausted")["bytes_out"] <= 100_000


def test_uploads_at_once_share_the_budget(start_proxy, origin):
    proxy = start_proxy(budget('bytes_out = "200 kB/h"'), limits={"workers": 4})
    clients = [proxy.tunnel(HOST) for _ in range(6)]
    for client in clients:
        client.send_request("POST", "/", {"Content-Length": 150_000})
    eventually(lambda: len(origin.requests) == 6, "all six heads")
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda client: client.send("x" * 150_000), clients))
    assert [client.read_reply().reason for client in clients].count("budget_exhausted") >= 5
    assert sum(len(request.body) for request in origin.requests) <= 200_000


def test_open_connections(start_proxy):
    proxy = start_proxy(budget("connections = 2"))
    held = [proxy.tunnel(HOST, source=source) for source in (A, B)]
    assert_refused(proxy, proxy.dial().connect(f"{HOST}:443"), "budget_exhausted")
    held.pop().close()
    eventually(lambda: proxy.dial().connect(f"{HOST}:443").status == 200, "a free place")


def test_a_rule_has_its_own_rate(start_proxy, origin):
    slow = f'[[allow]]\nname = "slow"\nhost = "{HOST}"\npaths = "/slow"\nrate = "2/min"\n'
    proxy = start_proxy(slow + budget('requests = "3/h"'))
    replies = [proxy.tunnel(HOST).get("/slow") for _ in range(4)]
    assert [reply.status for reply in replies] == [200, 200, 429, 429]
    assert_refused(proxy, replies[2], "rate_limited", rule="slow")
    assert 0 < int(replies[2].header("Retry-After")) <= 60
    assert_ok(proxy.tunnel(HOST).get("/other"))  # The two that were refused cost nothing.
    assert origin.targets == ["/slow", "/slow", "/other"]


def test_budgets_and_rates_are_not_shared(start_proxy):
    lines = 'budget.requests = "2/h"\nbudget.connections = 3'
    main = sandboxes.tables(a=lines, b=lines, c="budget.connections = 1")
    proxy = start_proxy(main, files=sandboxes.files(a='rate = "1/h"', b='rate = "1/h"'))
    for name, first, second in [("a", A, A2), ("b", B, B)]:
        own = proxy.tunnel(f"{name}.example.com", source=first)
        assert [own.get().status, own.get().status] == [200, 429]
        shared = proxy.tunnel(HOST, source=second)
        assert [shared.get().status, shared.get().status] == [200, 403]
    held = proxy.tunnel(HOST, headers=login("c"))
    assert_refused(proxy, proxy.dial().connect(f"{HOST}:443", login("c")), "budget_exhausted")
    assert_ok(proxy.tunnel(HOST, headers=login("d")).get())
    assert_ok(held.get())


@pytest.mark.parametrize(
    "policy, reason",
    [
        (budget('requests = "{}/h"'), "budget_exhausted"),
        (budget('bytes_out = "{}000/h"'), "budget_exhausted"),
        (RULE + 'rate = "{}/h"', "rate_limited"),
    ],
)
def test_a_reload_gives_nothing_back(start_proxy, policy, reason):
    proxy = start_proxy(policy.format(2))
    client = proxy.tunnel(HOST)

    def reasons(count):
        return [client.get("/" + "x" * 900).reason for _ in range(count)]

    assert reasons(3) == [None, None, reason]
    proxy.reload(policy.format(2) + '\n[[allow]]\nhost = "new.example.com"')
    assert reasons(1) == [reason]
    proxy.reload(policy.format(3))
    assert reasons(2) == [None, reason]
