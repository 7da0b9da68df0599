"""from.vault, against a real Vault."""

import json
import secrets
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import addresses
from harness.checks import assert_ok
from harness.tokens import CONTROL, UNAVAILABLE, Caller, assert_nothing_leaked, credential
from harness.tokens import reply_json
from harness.vault_server import ADDRESS, HOST, PORT, TLS_PORT, VaultServer
from harness.waiting import eventually

KV = 'mount = "secret"\npath = "team/app"\n'
TOKEN_FILE = 'token.file = "login"'
APPROLE = 'approle = { role_id = "the-role-id", secret_id.file = "login" }'
POLICY = """
path "secret/data/team/*" { capabilities = ["read"] }
path "consul/creds/*" { capabilities = ["read"] }
"""


@pytest.fixture(scope="module")
def server(network, origin_ca, tmp_path_factory):
    with VaultServer(origin_ca, tmp_path_factory.mktemp("vault")) as server:
        server.write("sys/policies/acl/egressd", policy=POLICY)
        server.write("sys/auth/approle", type="approle")
        yield server


@pytest.fixture
def vault(server, resolver):
    resolver.answers[HOST] = [ADDRESS]
    store(server, "canary-0")
    return server


@pytest.fixture
def start(start_proxy, origin):
    def start(keys, login, more='from.ttl = "100ms"', address=f"https://{HOST}:{TLS_PORT}"):
        source = f'{more}\n[credential.api.from.vault]\naddress = "{address}"\n{keys}'
        proxy = start_proxy(credential(source), files={"login": login}, listen=CONTROL)
        return proxy, Caller(proxy, origin)

    return start


def store(vault, value):
    vault.write("secret/data/team/app", data={"key": value})


def new_token(vault):
    return vault.write("auth/token/create", policies=["egressd"])["auth"]["client_token"]


def new_secret_id(vault, token_ttl="1h"):
    role, secret_id = "auth/approle/role/egressd", f"canary-{secrets.token_hex(8)}"
    vault.write(role, token_policies=["egressd"], token_ttl=token_ttl)
    vault.write(f"{role}/role-id", role_id="the-role-id")
    vault.write(f"{role}/custom-secret-id", secret_id=secret_id)
    return secret_id


def logins(vault):
    return set(vault.call("LIST", "auth/token/accessors")["data"]["keys"])


def test_a_rotating_secret_reaches_live_traffic(vault, start, origin):
    token = new_token(vault)
    proxy, caller = start(KV + TOKEN_FILE, token + "\n")
    others, done = [Caller(proxy, origin) for _ in range(2)], threading.Event()

    def load(other):
        for _ in range(5000):
            assert_ok(other.client.get())
            if done.wait(0.005):
                return

    with ThreadPoolExecutor(2) as pool:
        loads = [pool.submit(load, other) for other in others]
        try:
            for version in range(5):
                store(vault, f"canary-{version}")
                caller.comes_to_send(f"canary-{version}")
        finally:
            done.set()
        assert [each.result() for each in loads] == [None] * 2
    seen = {request.header("Authorization") for request in origin.requests}
    assert seen == {f"Bearer canary-{version}" for version in range(5)}
    origin.on("/echo")(lambda request: request.reply(request.header("Authorization")))
    assert_ok(caller.client.get("/echo"), b"Bearer ********")
    assert_nothing_leaked(proxy, caller, *others, secrets=[token])


def test_a_field_of_a_whole_path_in_cleartext_on_loopback(vault, start):
    vault.write("secret/data/team/pair", data={"user": "me", "password": "canary-password"})
    keys = 'path = "/secret/data/team/pair"\n' + TOKEN_FILE
    _, caller = start(keys, new_token(vault), 'from.field = "password"', f"http://{ADDRESS}:{PORT}")
    assert caller.sends() == "canary-password"


def test_a_revoked_token_a_deleted_secret_and_a_seal(vault, start):
    tokens = [new_token(vault), new_token(vault)]
    proxy, caller = start(KV + TOKEN_FILE, tokens[0])

    def is_down_with(message):
        eventually(lambda: caller.sends() == UNAVAILABLE and message in proxy.stderr, message, 0.02)

    assert caller.sends() == "canary-0"
    vault.write("auth/token/revoke", token=tokens[0])
    is_down_with("status 403; check the token")
    proxy.write("login", tokens[1])
    caller.comes_to_send("canary-0")

    vault.call("DELETE", "secret/data/team/app")
    is_down_with("status 404; nothing is stored there")
    store(vault, "canary-1")
    caller.comes_to_send("canary-1")

    vault.write("sys/seal")
    try:
        is_down_with("status 503; it is sealed")
    finally:
        vault.write("sys/unseal", key=vault.unseal_key)
        vault.wait_until_ready()
    caller.comes_to_send("canary-1")
    assert_nothing_leaked(proxy, caller, secrets=tokens)


def test_approle_logs_in_once_and_again_when_revoked(vault, start):
    secret_id, before = new_secret_id(vault), logins(vault)
    proxy, caller = start(KV + APPROLE, "canary-wrong")
    assert caller.sends() == UNAVAILABLE
    assert "Vault answered the login with status 400; check the role" in proxy.stderr
    proxy.write("login", secret_id)
    caller.comes_to_send("canary-0")
    store(vault, "canary-1")
    caller.comes_to_send("canary-1")
    (login,) = logins(vault) - before

    said = proxy.stderr
    vault.write("auth/token/revoke-accessor", accessor=login)
    store(vault, "canary-2")
    caller.comes_to_send("canary-2")
    assert proxy.stderr == said
    assert_nothing_leaked(proxy, caller, secrets=["hvs."])


def test_kubernetes_login(vault, start, origin, origin_ca):
    jwt = pytest.importorskip("jwt")
    key = pytest.importorskip("harness.github_server").private_key()
    name = "system:serviceaccount:ci:egressd"

    def account_token(life):
        account = {"namespace": "ci", "serviceaccount": {"name": "egressd", "uid": "1"}}
        claims = {"sub": name, "aud": ["vault"], "kubernetes.io": account}
        now = int(time.time())
        return jwt.encode(claims | {"iat": now, "nbf": now, "exp": now + life}, key, "RS256")

    withdrawn, valid = account_token(600), account_token(700)

    @origin.on("/apis/authentication.k8s.io/v1/tokenreviews")
    def _(request):
        review = json.loads(request.read_body())
        status = {"user": {"username": name, "uid": "1"}, "audiences": ["vault"]}
        status["authenticated"] = review["spec"]["token"] == valid
        reply_json(request, review | {"status": status}, 201)

    vault.write("sys/auth/cluster", type="kubernetes")
    vault.write(
        "auth/cluster/config",
        kubernetes_host=f"https://{addresses.ORIGIN_V4}",
        kubernetes_ca_cert=origin_ca.certificate.read_text(),
        disable_local_ca_jwt=True,
    )
    vault.write(
        "auth/cluster/role/proxy",
        bound_service_account_names=["egressd"],
        bound_service_account_namespaces=["ci"],
        audience="vault",
        token_policies=["egressd"],
    )
    login = 'kubernetes = { role = "proxy", mount = "cluster", token.file = "login" }'
    proxy, caller = start(KV + login, withdrawn)
    assert caller.sends() == UNAVAILABLE
    assert "Vault answered the login with status 403; check the role" in proxy.stderr
    assert withdrawn.encode() in origin.requests[0].body
    proxy.write("login", valid)
    caller.comes_to_send("canary-0")
    assert_nothing_leaked(proxy, caller, secrets=[withdrawn, valid, "hvs."])


@pytest.mark.parametrize("lease, login", [("3s", "1h"), ("1h", "3s")], ids=["lease", "login"])
def test_a_leased_secret_is_replaced_before_vault_revokes_it(vault, start, origin, lease, login):
    """Vault's Consul engine makes and deletes real leased tokens. Only Consul is played here."""
    live, revoked = set(), []

    @origin.on("/v1/acl/token")
    def _(request):
        accessor = secrets.token_hex(8)
        live.add(f"Bearer canary-{accessor}")

        @origin.on(f"/v1/acl/token/{accessor}")
        def _(deletion):
            live.discard(f"Bearer canary-{accessor}")
            revoked.append(accessor)
            reply_json(deletion, True)

        reply_json(request, {"AccessorID": accessor, "SecretID": f"canary-{accessor}"})

    @origin.on("/check")
    def _(request):
        request.reply(b"ok" if request.header("Authorization") in live else b"revoked")

    vault.write("sys/mounts/consul", type="consul")
    try:
        vault.write("consul/config/access", address=f"{addresses.ORIGIN_V4}:80", token="dummy")
        vault.write("consul/roles/app", consul_policies=["app"], ttl=lease)
        keys = 'path = "consul/creds/app"\n' + APPROLE
        proxy, caller = start(keys, new_secret_id(vault, login), more="")

        def is_used_past_a_revocation():
            was_revoked = bool(revoked)
            assert_ok(caller.client.get("/check"))
            return was_revoked

        eventually(is_used_past_a_revocation, "the end of a lease", interval=0.05)
        assert 2 <= len({request.header("Authorization") for request in caller.arrived}) <= 4
        assert_nothing_leaked(proxy, caller, secrets=["hvs."])
    finally:
        vault.call("DELETE", "sys/mounts/consul")
