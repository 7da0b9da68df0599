"""The pages that the proxy itself serves to the guest."""

import json

import pytest

INTERNAL = "egressd.internal"
POLICY = '[[allow]]\nhost = "api.example.com"\npaths = ["/repos/acme/**"]'


@pytest.mark.parametrize("way", ["absolute", "transparent", "tunnel"])
def test_pages(proxy, origin, resolver, way):
    client = getattr(proxy, way)(INTERNAL, scheme="http")
    text, policy, ca = (client.get(page) for page in ("/", "/policy", "/ca.pem"))
    assert text.header("Content-Type").startswith("text/plain")
    assert policy.header("Content-Type").startswith("application/json")
    assert json.loads(policy.body)["version"] == 1
    for reply in (text, policy):
        assert b"api.example.com" in reply.body and b"/repos/acme/**" in reply.body
    assert ca.body == proxy.ca_file.read_bytes()
    assert (origin.connections, resolver.queries) == ([], [])


@pytest.mark.parametrize("page", ["/ca.key", "/../ca/ca.key", "/metrics"])
def test_there_are_no_other_pages(proxy, page):
    assert proxy.absolute(INTERNAL).get(page).status in (400, 404)


@pytest.mark.parametrize("describe", ["true", "false"])
def test_policy_names_what_an_audit_needs(start_proxy, describe):
    witnesses = ["10.0.0.1:7007", "[fd00:1::1]:7007"]
    proxy = start_proxy(f"describe = {describe}", listen={"metrics": ["127.0.0.1:0", "[::1]:0"]},
                        audit={"witness": witnesses, "canary_domain": "Canary.Example.com."})
    page = json.loads(proxy.absolute(INTERNAL).get("/policy").body)
    assert (page["witnesses"], page["canary_domain"]) == (witnesses, "canary.example.com")
    assert page["metrics_ports"] == sorted({port for _, port in proxy.listeners["metrics"]})


def test_policy_without_witness_or_metrics(start_proxy):
    proxy = start_proxy(listen={"metrics": None})
    page = json.loads(proxy.absolute(INTERNAL).get("/policy").body)
    assert (page["witnesses"], page["canary_domain"], page["metrics_ports"]) == ([], "", [])


def test_rules_can_be_hidden(start_proxy):
    proxy = start_proxy("describe = false\n" + POLICY)
    replies = [proxy.absolute(INTERNAL).get(page) for page in ("/", "/policy")]
    for reply in replies:
        assert b"api.example.com" not in reply.body
    refusal = proxy.tunnel("api.example.com").get("/other")
    assert refusal.status == 403 and b"acme" not in refusal.body
    assert proxy.absolute(INTERNAL).get("/ca.pem").body == proxy.ca_file.read_bytes()
