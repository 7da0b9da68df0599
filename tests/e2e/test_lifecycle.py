"""Starting, refusing to start, and draining."""

import socket

import pytest

from harness import addresses
from harness.checks import assert_cut_off, assert_ok
from harness.http1 import crlf
from harness.waiting import PATIENCE, eventually

HOST = "api.example.com"
POLICY = f'[[allow]]\nhost = "{HOST}"'
CREDENTIAL = f'{POLICY}\ncredential = "api"\n[credential.api]\nhosts = ["{HOST}"]\n'


def test_listeners_are_announced_before_ready(start_proxy):
    proxy = start_proxy(POLICY, listen={"proxy": ["[::1]:0", "127.0.0.1:0"]})
    assert proxy.stderr.splitlines()[-1] == "egressd: ready"
    assert [host for host, _ in proxy.listeners["proxy"]] == ["::1", "127.0.0.1"]
    assert set(proxy.listeners) == {"proxy", "transparent", "dns", "metrics"}
    assert_ok(proxy.tunnel(HOST).get())
    assert "::1" in proxy.log.wait_for(verdict="allow")["client"]


def test_only_the_proxy_listens_by_default(start_proxy):
    proxy = start_proxy(listen=dict.fromkeys(["proxy", "transparent", "dns", "metrics"]))
    assert proxy.listeners == {"proxy": [("127.0.0.1", 3128)]}


def test_proxy_listener_can_be_turned_off(start_proxy):
    proxy = start_proxy(POLICY, listen={"proxy": []})
    assert "proxy" not in proxy.listeners
    assert_ok(proxy.transparent(HOST).get())


BAD_STARTS = {
    "misspelt key": (POLICY + '\nmethod = ["GET"]', {}, ["egressd.toml:4:1", "methods"]),
    "not TOML": ("[[allow]", {}, ["egressd.toml:2:"]),
    "wrong type": ("", {"limits": {"workers": "many"}}, ["egressd.toml:", "workers"]),
    "bad duration": ("", {"limits": {"head_timeout": "soon"}}, ["egressd.toml:", "head_timeout"]),
    "listener without a port": ("", {"listen": {"proxy": "127.0.0.1"}}, ["egressd.toml:"]),
    "foreign address": ("", {"listen": {"proxy": "10.0.0.1:3128"}}, ["10.0.0.1:3128"]),
    "missing roots": ("", {"upstream": {"ca_file": "absent.pem"}}, ["absent.pem"]),
    "log in no folder": ("", {"log": {"file": "absent/log"}}, ["absent/log"]),
    "unset variable": (CREDENTIAL + 'from.env = "ABSENT_TOKEN"', {}, ["ABSENT_TOKEN"]),
    "missing secret": (CREDENTIAL + 'from.file = "absent.token"', {}, ["absent.token"]),
    "empty secret": (
        CREDENTIAL + 'from.file = "api.token"', {"files": {"api.token": "\n"}}, ["api.token"]
    ),
    "secret of two lines": (
        CREDENTIAL + 'from.file = "api.token"',
        {"files": {"api.token": "canary-one\ncanary-two\n"}},
        ["api.token"],
    ),
    "credential for another host": (
        CREDENTIAL.replace(HOST, "other.example.com", 1) + 'from.env = "TOKEN"',
        {"env": {"TOKEN": "canary-value"}},
        ["other.example.com", "hosts"],
    ),
    "credential in cleartext": (
        CREDENTIAL.replace("\n", '\nscheme = "http"\n', 1) + 'from.env = "TOKEN"',
        {"env": {"TOKEN": "canary-value"}},
        ["https"],
    ),
}


@pytest.mark.parametrize("policy, settings, words", BAD_STARTS.values(), ids=BAD_STARTS)
def test_bad_configuration_refuses_to_start(new_proxy, policy, settings, words):
    message = new_proxy(policy, **settings).refusal_to_start()
    for word in words:
        assert word in message
    assert "canary" not in message


def test_missing_file_refuses_to_start(new_proxy):
    proxy = new_proxy()
    proxy.config.unlink()
    assert str(proxy.config) in proxy.refusal_to_start()


@pytest.mark.parametrize("kind", ["proxy", "dns"])
def test_port_of_a_running_proxy_is_not_shared(start_proxy, new_proxy, kind):
    taken = addresses.join(*start_proxy().listeners[kind][0])
    assert taken in new_proxy(listen={kind: taken}).refusal_to_start()


def begin_download(proxy, origin):
    resume = origin.send_in_two("/", crlf("HTTP/1.1 200 OK|Content-Length: 6||one"), b"two")
    client = proxy.tunnel(HOST)
    client.send_request("GET", "/")
    reply = client.read_head()
    reply.read_body(at_least=3)
    return reply, resume


def refuses_connections(endpoint):
    with socket.socket() as probe:
        return probe.connect_ex(endpoint) != 0


def test_drain_finishes_exchanges_and_takes_no_new_ones(start_proxy, origin):
    proxy = start_proxy(POLICY, limits={"drain_timeout": "1h"})
    idle = proxy.tunnel(HOST)
    assert_ok(idle.get("/before"))
    reply, resume = begin_download(proxy, origin)

    proxy.terminate()
    assert idle.read_to_end() == b""
    idle.close()
    eventually(lambda: refuses_connections(proxy.listeners["proxy"][0]), "the listener's end", 0.02)
    assert proxy.monitor("/readyz").status == 503

    resume.set()
    assert reply.read_body() == b"onetwo"
    assert reply.stream.read_to_end() == b""
    reply.stream.close()
    assert proxy.wait() == 0
    proxy.log.wait_for(path="/", verdict="allow", status=200)


def test_a_delayed_drain_moves_clients_before_it_closes_on_them(start_proxy, cli):
    proxy = start_proxy(POLICY, limits={"drain_delay": "1h"})
    metrics = addresses.join(*proxy.listeners["metrics"][0])
    assert cli("health", metrics).returncode == 0
    idle = proxy.tunnel(HOST)
    assert_ok(idle.get())

    proxy.terminate()
    eventually(lambda: "503 draining" in cli("health", metrics).stderr, "the drain's start")
    eventually(lambda: idle.get().header("Connection") == "close", "a last reply")
    assert_ok(proxy.tunnel(HOST).get())
    proxy.terminate()
    assert proxy.wait() == 0
    assert "no answer" in cli("health", metrics).stderr


@pytest.mark.parametrize("name", ["/run/tmp/notify", "@notify"])
def test_a_service_manager_is_told_of_the_start_and_the_stop(start_proxy, name):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(name.replace("@", "\0"))
        manager.settimeout(PATIENCE)
        proxy = start_proxy(env={"NOTIFY_SOCKET": name})
        assert manager.recv(100) == b"READY=1"
        proxy.stop()
        assert manager.recv(100) == b"STOPPING=1"


def test_drain_timeout_cuts_what_is_left(start_proxy, origin):
    proxy = start_proxy(POLICY, limits={"drain_timeout": "300ms"})
    reply, _ = begin_download(proxy, origin)
    proxy.terminate()
    assert_cut_off(reply)
    assert proxy.wait() == 0
    proxy.log.wait_for(path="/", verdict="error", reason="shutting_down")
