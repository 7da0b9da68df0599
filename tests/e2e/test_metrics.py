"""/metrics, /healthz and /readyz."""

import subprocess

from harness import dns
from harness.checks import assert_ok
from harness.programs import require_program

HOST = "api.example.com"
POLICY = f"""
[[allow]]
name = "api"
host = "{HOST}"
methods = ["GET", "POST"]
paths = ["/open/**"]
credential = "token"

[[deny]]
name = "no-admin"
host = "{HOST}"
paths = ["/open/admin"]

[credential.token]
hosts = ["{HOST}"]
from.env = "TEST_TOKEN"
"""
SETTINGS = {"env": {"TEST_TOKEN": "dummy-token-value"}}
REQUESTS = "egressd_requests_total"


def provoke_refusals(proxy):
    replies = [
        proxy.dial().connect("marker.unlisted.example:443"),
        proxy.dial().connect(f"{HOST}:9999"),
        proxy.tunnel(HOST).request("MARKER", "/open/a"),
        proxy.tunnel(HOST).get("/marker"),
        proxy.tunnel(HOST).get("/open/admin"),
        proxy.tunnel(HOST).request("GET", "/open/a", body="marker"),
        proxy.tunnel(HOST).get("/open/%zz"),
    ]
    proxy.wait_for_metric(REQUESTS, len(replies), verdict="deny")
    return [reply.reason for reply in replies]


def test_attempts_on_internal_addresses_are_counted_whatever_refuses_them(start_proxy, resolver):
    proxy = start_proxy(POLICY + '[[deny]]\nhost = "10.0.0.1"', **SETTINGS)
    resolver.answers[HOST] = ["10.0.0.1"]
    inside = ["169.254.169.254", "168.63.129.16", "[fd00:ec2::254]", "LOCALHOST", "10.0.0.1"]
    for host in [*inside, "93.184.216.10", "unlisted.example"]:
        assert proxy.dial().connect(f"{host}:80").status == 403
    assert proxy.tunnel(HOST).get("/open/a").reason == "address_not_allowed"
    proxy.wait_for_metric(REQUESTS, len(inside) + 3, verdict="deny")
    proxy.wait_for_metric("egressd_internal_addresses_total", len(inside) + 1)


def test_health(proxy):
    statuses = [proxy.monitor(path).status for path in ("/healthz", "/readyz", "/other")]
    assert statuses == [200, 200, 404]


def test_metrics_listener_is_not_a_proxy(proxy, origin):
    assert proxy.dial("metrics").connect(f"{HOST}:443").status >= 400
    assert origin.connections == []


def test_deny_series_exist_at_zero_from_the_start(start_proxy):
    proxy = start_proxy(POLICY, **SETTINGS)
    before = proxy.metrics()
    assert set(before.values(REQUESTS, verdict="deny")) == {0}
    assert before.values("egressd_dns_queries_total", verdict="deny") == [0]
    assert before.values("egressd_log_failures_total") == [0]
    assert before.values("egressd_build_info") == [1]

    reasons = provoke_refusals(proxy)
    after = proxy.metrics()
    for reason in reasons:
        assert after.total(REQUESTS, sandbox="default", verdict="deny", reason=reason) == 1
        assert len(after.values(REQUESTS, reason=reason)) == len(
            before.values(REQUESTS, reason=reason)
        ), f"the series that counted {reason} did not exist before"
    assert after.total(REQUESTS, reason="denied_by_rule", rule="no-admin") == 1
    assert "marker" not in after.text.lower()


def test_traffic_is_counted_in_a_form_that_promtool_accepts(start_proxy, origin):
    proxy = start_proxy(POLICY, **SETTINGS)
    origin.on("/open/a")(lambda request: request.reply(request.read_body() * 3))
    client = proxy.tunnel(HOST)
    for _ in range(2):
        assert_ok(client.request("POST", "/open/a", body=bytes(5000)), bytes(15_000))
    proxy.wait_for_metric(REQUESTS, 2, sandbox="default", verdict="allow", rule="api")
    proxy.wait_for_metric("egressd_request_duration_seconds_count", 2)
    proxy.wait_for_metric("egressd_connections", 1)
    client.close()
    proxy.wait_for_metric("egressd_connections", 0)

    for name, verdict in ((HOST, "allow"), ("unlisted.example", "deny")):
        query = dns.query(name)
        proxy.dial("dns").send(len(query).to_bytes(2, "big") + query)
        proxy.wait_for_metric("egressd_dns_queries_total", 1, sandbox="default", verdict=verdict)

    metrics = proxy.metrics()
    assert 10_000 <= metrics.total("egressd_bytes_total", direction="out") < 11_000
    assert 30_000 <= metrics.total("egressd_bytes_total", direction="in") < 31_000
    assert metrics.total("egressd_credential_fetches_total", credential="token") >= 1
    command = [require_program("promtool"), "check", "metrics"]
    result = subprocess.run(command, input=metrics.text, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_idle_connections_do_not_keep_a_health_check_out(start_proxy):
    proxy = start_proxy()
    for _ in range(100):
        proxy.dial("metrics")
    assert proxy.monitor("/healthz").status == 200
