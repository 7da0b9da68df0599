"""The two endpoints of GitHub's API that an app needs. PyJWT verifies the app's signature."""

import functools
import json
import secrets
import time
from email.utils import formatdate

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from .tokens import reply_json

APP_ID, INSTALLATION = "4242", 77
REPOSITORIES = {"app", "docs"}
PERMISSIONS = {"contents": ["read", "write"], "issues": ["read"]}


@functools.cache
def private_key(name="the app's"):
    return rsa.generate_private_key(65537, 2048)


def pem(key):
    """PKCS #1, as GitHub gives it."""
    form = serialization.PrivateFormat.TraditionalOpenSSL
    text = key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())
    return text.decode()


class GitHubServer:
    """`issued` maps each token to the scope that was asked for."""

    def __init__(self, origin, prefix=""):
        self._origin, self._prefix = origin, prefix
        self.issued, self.signatures = {}, []
        self.life, self.clock_ahead = 3600, 0
        self.on_issue = lambda token: None
        self.install(INSTALLATION)

    def install(self, number):
        self._installation = number
        self._origin.on(f"{self._prefix}/repos/acme/app/installation")(self.answer)
        self._origin.on(f"{self._prefix}/app/installations/{number}/access_tokens")(self.answer)

    def answer(self, request):
        now = time.time() + self.clock_ahead
        status, body = self._judge(request, now)
        reply_json(request, body, status, {"Date": formatdate(now, usegmt=True)})

    def _judge(self, request, now):
        assert request.header("User-Agent") and request.header("X-GitHub-Api-Version")
        assert request.header("Accept") == "application/vnd.github+json"
        scheme, signed = request.header("Authorization").split(" ")
        self.signatures.append(signed.rpartition(".")[2])
        try:
            required = {"require": ["iat", "exp", "iss"]}
            key = private_key().public_key()
            claims = jwt.decode(signed, key, ["RS256"], required, issuer=APP_ID)
        except jwt.InvalidTokenError:
            return 401, {"message": f"Could not decode {signed}"}
        assert scheme == "Bearer" and claims["exp"] <= time.time() + 600
        if request.target.endswith("/installation"):
            assert request.method == "GET"
            return 200, {"id": self._installation}
        if f"/{self._installation}/" not in request.target:
            return 404, {"message": "Not Found"}
        assert request.method == "POST"
        scope = json.loads(request.read_body())
        levels = scope["permissions"].items()
        is_granted = all(level in PERMISSIONS.get(name, []) for name, level in levels)
        if not is_granted or not set(scope["repositories"]) <= REPOSITORIES:
            return 422, {"message": "Not granted to this installation"}
        token = f"canary-ghs_{secrets.token_hex(18)}"
        self.issued[token] = scope
        self.on_issue(token)
        expiry = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(now + self.life))
        return 201, {"token": token, "expires_at": expiry, "permissions": scope["permissions"]}
