"""Injection, the guest's own credentials, and masking."""

import base64
import random
from urllib.parse import parse_qsl, urlsplit

import pytest

from harness import addresses
from harness.checks import assert_ok, assert_refused
from harness.http1 import LAST_CHUNK, chunk, crlf

SECRET = "canary-0123456789abcdef"
AWKWARD_SECRET = "canary+a/b&c=d%e"
BASIC = base64.b64encode(f"builder:{SECRET}".encode()).decode()
MASK = "*" * len(SECRET)
HOST = "bearer.example.com"

POLICY = """
[[allow]]
host = "bearer.example.com"
paths = ["/handoff/**"]
guest_credentials = "pass"

[[allow]]
host = "bearer.example.com"
paths = ["/strict/**"]
credential = "bearer"
guest_credentials = "refuse"

[[allow]]
host = "bearer.example.com"
paths = ["/keyed"]
query = { key = "*" }
credential = "bearer"

[[allow]]
host = ["bearer.example.com", "broken.example.com"]
methods = ["GET", "POST"]
credential = "bearer"

[[allow]]
host = "header.example.com"
credential = "header"

[[allow]]
host = "basic.example.com"
credential = "basic"

[[allow]]
host = "query.example.com"
credential = "query"

[[allow]]
host = "other.example.com"

[[allow]]
host = "bearer.example.com"
scheme = "http"

[[allow]]
host = "stripped.example.com"
guest_credentials = "strip"

[credential.bearer]
hosts = ["bearer.example.com", "broken.example.com"]
from.env = "TEST_TOKEN"

[credential.header]
hosts = ["header.example.com"]
from.file = "lf.token"
as.header = "x-service-key"

[credential.basic]
hosts = ["basic.example.com"]
from.file = "crlf.token"
as.basic = "builder"

[credential.query]
hosts = ["query.example.com"]
from.env = "AWKWARD_TOKEN"
as.query = "auth"
"""
SETTINGS = {
    "env": {"TEST_TOKEN": SECRET, "AWKWARD_TOKEN": AWKWARD_SECRET},
    "files": {"lf.token": SECRET + "\n", "crlf.token": SECRET + "\r\n"},
}

GUEST_HEADERS = [
    "Authorization", "Cookie", "X-Api-Key", "Api-Key", "X-Goog-Api-Key", "Private-Token",
    "Job-Token", "X-Auth-Token", "X-Vault-Token", "X-Amz-Security-Token",
]
GUEST_QUERY_KEYS = ["access_token", "private_token", "api_key", "key", "token", "%74oken"]
STAND_IN_BASIC = "Basic " + base64.b64encode(b"builder:phantom_basic").decode()


@pytest.mark.parametrize(
    "place, name, value, stand_in",
    [
        ("bearer", "Authorization", f"Bearer {SECRET}", "Bearer phantom_bearer"),
        ("header", "X-Service-Key", SECRET, "phantom_header"),
        ("basic", "Authorization", f"Basic {BASIC}", STAND_IN_BASIC),
    ],
)
def test_injection_into_a_header(proxy, origin, place, name, value, stand_in):
    host = f"{place}.example.com"
    variants = [{}, {name: stand_in}, {name: "own"}, {"Connection": f"{name}, Host"}]
    for headers in variants:
        assert_ok(proxy.tunnel(host).get("/", headers))
    assert_ok(proxy.transparent(f"{place.upper()}.Example.com.").get())
    seen = [(request.values(name), request.values("Host")) for request in origin.requests]
    assert seen == [([value], [host])] * 5
    proxy.log.wait_for_all(5, verdict="allow", credential=place)


@pytest.mark.parametrize(
    "query, kept",
    [("", []), ("?a=1", [("a", "1")]), ("?auth=phantom_query&a=1&%61uth=own", [("a", "1")])],
)
def test_injection_into_the_query(proxy, origin, query, kept):
    assert_ok(proxy.tunnel("query.example.com").get("/path" + query))
    url = urlsplit(origin.only_request().target)
    assert (url.path, sorted(parse_qsl(url.query))) == ("/path", kept + [("auth", AWKWARD_SECRET)])
    proxy.log.wait_for(verdict="allow", credential="query", path="/path")


def test_uploads_of_every_size_get_the_credential_in_flat_memory(start_proxy, origin):
    proxy = start_proxy(POLICY, **SETTINGS)
    client, peaks = proxy.tunnel(HOST), []
    for kibibytes in (1, 140, 30 * 1024):
        body = random.Random(1).randbytes(1024) * kibibytes
        assert_ok(client.request("POST", "/", body=body))
        request = origin.requests[-1]
        intact = request.body == body
        assert intact and request.header("Authorization") == f"Bearer {SECRET}"
        peaks.append(proxy.peak_memory)
    # AddressSanitizer keeps freed memory in quarantine, so its figures say nothing.
    assert proxy.is_sanitized or peaks[-1] - peaks[0] < 8 << 20


@pytest.mark.parametrize("host", [HOST, "header.example.com", "stripped.example.com"])
def test_guests_own_credentials_are_stripped(proxy, origin, host):
    query = "".join(f"{key}=marker&" for key in GUEST_QUERY_KEYS)
    headers = dict.fromkeys(GUEST_HEADERS + [name.upper() for name in GUEST_HEADERS], "marker")
    assert_ok(proxy.tunnel(host).get(f"/?{query}page=a%2Bb", headers))
    request = origin.only_request()
    assert b"marker" not in request.head
    assert request.target == "/?page=a%2Bb"


def test_query_key_that_the_rule_names_is_kept(proxy, origin):
    assert_ok(proxy.tunnel(HOST).get("/keyed?key=colour"))
    assert origin.targets == ["/keyed?key=colour"]


def test_guests_own_credentials_are_refused(proxy, origin):
    replies = [proxy.tunnel(HOST).get("/strict/", {name: "own"}) for name in GUEST_HEADERS]
    replies += [proxy.tunnel(HOST).get(f"/strict/?{key}=own") for key in GUEST_QUERY_KEYS]
    for reply in replies:
        assert_refused(proxy, reply, "foreign_credential")
    assert origin.requests == []
    assert proxy.metrics().total("egressd_foreign_credentials_total") >= len(replies)


def test_stripped_credential_is_noted(proxy):
    before = proxy.metrics().total("egressd_foreign_credentials_total")
    assert_ok(proxy.tunnel(HOST).get("/keyed?key=a", {"Cookie": "session=own"}))
    assert_ok(proxy.tunnel(HOST).get("/strict/", {"Authorization": "Bearer phantom_bearer"}))
    proxy.log.wait_for(path="/keyed", verdict="allow", foreign_credential=True)
    proxy.log.wait_for(path="/strict/", verdict="allow", foreign_credential=None)
    assert proxy.metrics().total("egressd_foreign_credentials_total") == before + 1


def test_stand_in_is_not_a_foreign_credential(proxy, origin):
    assert_ok(proxy.tunnel(HOST).get("/strict/", {"Authorization": "Bearer phantom_bearer"}))
    assert origin.only_request().header("Authorization") == f"Bearer {SECRET}"


def test_second_token_passes_where_the_rule_says_so(proxy, origin):
    assert_ok(proxy.tunnel(HOST).get("/handoff/a?token=second", {"Authorization": "Bearer second"}))
    request = origin.only_request()
    assert request.target == "/handoff/a?token=second"
    assert request.header("Authorization") == "Bearer second"
    proxy.log.wait_for(verdict="allow", credential=None)


def test_stand_in_is_replaced_nowhere_else(proxy, origin):
    stand_in = "phantom_bearer"
    client = proxy.tunnel(HOST)
    assert_ok(client.request("POST", f"/{stand_in}", {"User-Agent": stand_in}, stand_in))
    request = origin.only_request()
    assert (request.target, request.header("User-Agent")) == (f"/{stand_in}", stand_in)
    assert request.body == stand_in.encode()
    assert request.head.count(SECRET.encode()) == 1


@pytest.mark.parametrize("host, scheme", [("other.example.com", "https"), (HOST, "http")])
def test_no_secret_follows_a_redirect(proxy, origin, host, scheme):
    location = f"{scheme}://{host}/moved"
    origin.on("/")(lambda request: request.reply(b"", "302 Found", {"Location": location}))
    reply = proxy.tunnel(HOST).get()
    assert (reply.status, reply.header("Location")) == (302, location)
    assert origin.targets == ["/"]
    client = proxy.tunnel(host, scheme=scheme)
    assert_ok(client.get("/moved", {"Authorization": "Bearer phantom_bearer"}))
    assert SECRET.encode() not in origin.requests[1].stream.received


def test_echo_in_head_and_body_is_masked(proxy, origin):
    @origin.on("/")
    def _(request):
        request.stream.send(crlf(f"HTTP/1.1 103 Early Hints|Link: {SECRET}||"))
        request.reply(f"a{SECRET}{SECRET}b", f"401 Bad {SECRET}", {"X-Echo": f"is {SECRET}"})

    client = proxy.tunnel(HOST)
    assert client.get("/", {"Accept-Encoding": "gzip, br"}).header("Link") == MASK
    reply = client.read_reply()
    assert (reply.status, reply.header("X-Echo")) == (401, f"is {MASK}")
    assert reply.body.decode() == f"a{MASK}{MASK}b"
    assert SECRET.encode() not in client.received
    assert origin.only_request().values("Accept-Encoding") == ["identity"]


@pytest.mark.parametrize("place", ["header", "basic", "query"])
def test_echo_of_the_whole_request_is_masked(proxy, origin, place):
    origin.on("/")(lambda request: request.reply(request.head))
    body = proxy.tunnel(f"{place}.example.com").get().body
    assert len(body) == len(origin.only_request().head)
    assert b"*" * 10 in body
    assert b"canary" not in body and BASIC.encode() not in body


def test_echo_split_across_reads_is_masked(proxy, origin):
    first = crlf("HTTP/1.1 200 OK|Transfer-Encoding: chunked||") + chunk("one " + SECRET[:9])
    rest = b"".join(map(chunk, SECRET[9:])) + chunk(" canary") + LAST_CHUNK[:-2]
    resume = origin.send_in_two("/", first, rest + crlf(f"X-Trailer: {SECRET}||"))
    client = proxy.tunnel(HOST)
    client.send_request("GET", "/")
    reply = client.read_head()
    assert reply.read_body(at_least=4) == b"one "
    resume.set()
    assert reply.read_body().decode() == f"one {MASK} canary"
    assert SECRET.encode() not in client.received


def test_nothing_that_the_proxy_writes_holds_a_secret(start_proxy, origin, resolver):
    proxy = start_proxy(POLICY, **SETTINGS)
    resolver.answers["broken.example.com"] = [addresses.VACANT_V4]
    origin.on("/401")(lambda request: request.reply(b"no", "401 Unauthorized"))
    origin.on("/garbage")(lambda request: request.stream.send(request.head))
    replies = [proxy.tunnel("broken.example.com").get()]
    for place in ("bearer", "header", "basic", "query"):
        client = proxy.tunnel(f"{place}.example.com")
        replies += [client.get(target) for target in ("/", "/401", "/garbage")]
    assert [reply.status for reply in replies] == [502] + [200, 401, 502] * 4
    replies += [proxy.absolute("egressd.internal").get(page) for page in ("/", "/policy")]
    replies.append(proxy.monitor("/metrics"))
    proxy.stop()

    written = b"".join(reply.head + reply.body for reply in replies) + proxy.log.path.read_bytes()
    written += proxy.stderr.encode() + (proxy.folder / "stdout").read_bytes()
    written = written.replace(b'"canary_domain":', b"")  # A key of the policy page.
    # Base64 has three alignments; the ends of each depend on the neighbouring bytes.
    encoded = [base64.b64encode(bytes(shift) + SECRET.encode())[4:-4] for shift in range(3)]
    for spelling in [b"canary", *encoded]:
        assert spelling not in written
