"""Every source that uses the network meets each fault, all at once in one proxy."""

import json
import threading

import pytest

from harness import addresses, dns, http1
from harness.checks import assert_ok, assert_refused
from harness.resolver import SILENCE
from harness.tokens import CONTROL, UNAVAILABLE, Caller, assert_nothing_leaked, credential, echo
from harness.tokens import reply_json
from harness.waiting import PATIENCE, eventually

github = pytest.importorskip("harness.github_server")
oauth2 = pytest.importorskip("harness.oauth2_server")

SERVICE, OTHER = "login.example.com", "other.example.com"
VAULT = f'address = "https://{SERVICE}", path = "app"'
OAUTH2 = f'token_url = "{oauth2.URL}", client_id = "egressd", client_secret.file = "client"'
SOURCES = {
    "vault": f'vault = {{ {VAULT}, token.file = "login" }}',
    "approle": f'vault = {{ {VAULT}, approle = {{ role_id = "r", secret_id.file = "login" }} }}',
    "client": f"oauth2 = {{ {OAUTH2} }}",
    "exchange": f'oauth2 = {{ {OAUTH2}, subject_token.file = "subject" }}',
    "github": f'github_app = {{ api_url = "https://{SERVICE}", app_id = {github.APP_ID}, '
    f'installation_id = {github.INSTALLATION}, private_key.file = "app.pem", '
    'repositories = "app", permissions.contents = "read" }',
}
READ, LOGIN = "/v1/app", "/v1/auth/approle/login"
PATHS = [READ, LOGIN, "/token", f"/app/installations/{github.INSTALLATION}/access_tokens"]
# Each source would take its token from this, were it not for the fault.
GOOD = json.dumps(
    dict.fromkeys(["token", "access_token"], "canary-bad")
    | {"expires_at": "2999-01-01T00:00:00Z", "data": {"key": "canary-bad"}}
    | {"auth": {"client_token": "canary-bad"}}
)


def success(request):
    return "201 Created" if request.target == PATHS[-1] else "200 OK"


def send_head(request, fields):
    request.stream.send(http1.head(f"HTTP/1.1 {success(request)}", fields))


def endless(request):
    send_head(request, {"Transfer-Encoding": "chunked"})
    request.stream.send(http1.chunk(GOOD))
    for _ in range(1000):
        request.stream.send(http1.chunk(" " * 65536))


def drip(request):
    send_head(request, {"Transfer-Encoding": "chunked"})
    for piece in [GOOD] + [" "] * 400:
        request.stream.send(http1.chunk(piece))
        request.stream.closed.wait(0.05)


def cut_off(request):
    send_head(request, {"Content-Length": len(GOOD) + 1})
    request.stream.send(GOOD)
    request.stream.finish()


def error_page(request):
    text = echo(request)
    body = {"error": text, "error_description": text, "errors": [text], "message": text}
    request.reply(json.dumps(body), "400 canary-phrase", {"Retry-After": "canary-header"})


def redirect(request):
    request.reply(GOOD, "307 Temporary Redirect", {"Location": f"https://{OTHER}/stolen"})


ANSWERS = {
    "silent": (lambda request: request.stream.read_to_end(), "did not answer in time"),
    "drip": (drip, "did not answer in time"),
    "endless": (endless, "over 1 MiB"),
    "cut off": (cut_off, "cut off"),
    "reset": (lambda request: request.stream.reset(), "failed"),
    "not HTTP": (lambda request: request.stream.send(f"canary-1 {echo(request)}"), "failed"),
    "not JSON": (lambda request: request.reply(echo(request), success(request)), "holds no"),
    "deep JSON": (lambda request: request.reply('{"a":' * 100_000, success(request)), "holds no"),
    "error page": (error_page, "status 400"),
    "500": (lambda request: request.reply(GOOD, "500 Oops"), "status 500"),
    "429": (lambda request: request.reply(GOOD, "429 Slow", {"Retry-After": 1}), "status 429"),
    "redirect": (redirect, "status 307"),
}


class Site:
    def __init__(self, start_proxy, origin, resolver):
        self._start_proxy, self._origin, self._resolver = start_proxy, origin, resolver

    def start(self, timeout):
        sources = [
            credential(f'from.timeout = "{timeout}"\nfrom.{keys}', name)
            for name, keys in SOURCES.items()
        ]
        files = {"login": "canary-login", "client": oauth2.CLIENT_SECRET}
        files["subject"] = oauth2.subject_token("me")
        files["app.pem"] = github.pem(github.private_key())
        self.proxy = self._start_proxy(
            f'[[allow]]\nhost = "{OTHER}"\n' + "".join(sources),
            files=files, listen=CONTROL, limits={"workers": 1},
        )
        self.callers = {name: Caller(self.proxy, self._origin, name) for name in SOURCES}

    def fails_closed(self, message, timeout="10s"):
        self.start(timeout)
        for caller in self.callers.values():
            caller.client.send_request("GET", "/")
        for name, caller in self.callers.items():
            reply = caller.client.read_reply()
            assert_refused(self.proxy, reply, UNAVAILABLE, credential=name, bytes_out=0)
            said = [line for line in self.proxy.stderr.split("\n") if f"credential {name}:" in line]
            assert said and message in said[0], self.proxy.stderr
        assert {request.header("Host") for request in self._origin.requests} <= {SERVICE}

    def mend(self):
        self._resolver.reset()
        self._origin.certificates.clear()
        self._origin.on(READ)(lambda request: reply_json(request, {"data": {"key": "canary-good"}}))
        login = {"auth": {"client_token": "canary-vault"}}
        self._origin.on(LOGIN)(lambda request: reply_json(request, login))
        self._servers = [oauth2.OAuth2Server(self._origin), github.GitHubServer(self._origin)]

    def resumes(self):
        self.mend()
        tokens = {caller.recovers() for caller in self.callers.values()}
        assert tokens <= {"canary-good"}.union(*(server.issued for server in self._servers))
        # Every JWT starts with "eyJ", and the client's Basic login with the other.
        secrets = ["eyJ", "ZWdyZXNzZDpjYW5h"]
        assert_nothing_leaked(self.proxy, *self.callers.values(), secrets=secrets)


@pytest.fixture
def site(start_proxy, origin, resolver):
    return Site(start_proxy, origin, resolver)


@pytest.mark.parametrize("fault", ANSWERS)
def test_a_bad_answer(site, origin, fault):
    answer, message = ANSWERS[fault]
    for path in PATHS:
        origin.on(path)(lambda request: (request.read_body(), answer(request)))
    site.fails_closed(message, "1s" if "in time" in message else "10s")
    site.resumes()


@pytest.mark.parametrize(
    "answer, message",
    [
        ([addresses.VACANT_V4], "refused"),
        (dns.NXDOMAIN, SERVICE),
        (SILENCE, SERVICE),
        (addresses.METADATA[:1], "no address that may be dialled"),
    ],
    ids=["down", "no name", "no resolver", "metadata address"],
)
def test_a_service_out_of_reach(site, origin, resolver, answer, message):
    resolver.answers[SERVICE] = answer
    site.fails_closed(message, "1s")
    assert origin.connections == []
    site.resumes()


@pytest.mark.parametrize("flaw", ["stranger", "other name", "expired"])
def test_a_bad_certificate(site, origin, origin_ca, new_authority, flaw):
    authority = new_authority() if flaw == "stranger" else origin_ca
    origin.certificates[SERVICE] = authority.server_context(
        [OTHER if flaw == "other name" else SERVICE], -1 if flaw == "expired" else 1
    )
    site.fails_closed("TLS handshake")
    assert origin.requests == []
    site.resumes()


def test_slow_sources_delay_no_other_host(site, origin):
    release = threading.Event()
    for path in PATHS:
        origin.on(path)(
            lambda request: (release.wait(PATIENCE), request.reply(GOOD, success(request)))
        )
    site.start("1min")
    eventually(lambda: len(origin.requests) == len(SOURCES), "every source's first call")
    for caller in site.callers.values():
        caller.client.send_request("GET", "/")
    assert_ok(site.proxy.tunnel(OTHER).get())
    assert len(origin.requests) == len(SOURCES) + 1
    release.set()
    for caller in site.callers.values():
        assert_ok(caller.client.read_reply())


def test_stopping_does_not_wait_for_a_service(site, origin):
    for path in PATHS:
        origin.on(path)(lambda request: request.stream.read_to_end())
    site.start("10min")
    eventually(lambda: len(origin.requests) == len(SOURCES), "every source's first call")
    site.proxy.stop()
