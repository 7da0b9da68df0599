"""What the tests of token sources share. Each of their secrets starts with "canary"."""

import base64
import json
import re
from pathlib import Path

from .inspector import egressd
from .waiting import eventually

CONTROL = {"control": "control.sock"}
UNAVAILABLE = "credential_unavailable"


def credential(source, name="api"):
    """The credential `name`, and a rule that sends it to NAME.example.com."""
    host = f"{name}.example.com"
    rule = f'[[allow]]\nhost = "{host}"\ncredential = "{name}"\n'
    return f'{rule}[credential.{name}]\nhosts = "{host}"\n{source}\n'


def reply_json(request, value, status=200, headers=None):
    fields = {"Content-Type": "application/json"} | dict(headers or {})
    request.reply(json.dumps(value), f"{status} Status", fields)


def echo(request):
    """All that a request holds, with a Basic login decoded, as a careless error page shows it."""
    scheme, _, value = (request.header("Authorization") or "").partition(" ")
    login = base64.b64decode(value) if scheme == "Basic" else b""
    return (request.head + request.read_body() + login).decode()


class Caller:
    """A guest of one credential's host."""

    def __init__(self, proxy, origin, name="api", **options):
        self._origin, self._host = origin, f"{name}.example.com"
        self.client = proxy.tunnel(self._host, **options)

    @property
    def arrived(self):
        return [each for each in self._origin.requests if each.header("Host") == self._host]

    def sends(self, path="/"):
        """The bearer token that reached the origin, or else the refusal's reason."""
        reply = self.client.get(path)
        return reply.reason or self.arrived[-1].header("Authorization").removeprefix("Bearer ")

    def comes_to_send(self, expected):
        eventually(lambda: self.sends() == expected, expected, interval=0.02)

    def recovers(self):
        """Returns the first token that is sent."""
        return eventually(lambda: self.sends().removeprefix(UNAVAILABLE), "a token", interval=0.05)


def assert_nothing_leaked(proxy, *callers, secrets=()):
    """Searches all that a proxy with CONTROL has shown to anyone, and stops it."""
    shown = {"metrics": proxy.metrics().text}
    for form in ([], ["--json"]):
        report = egressd(proxy.command[0], "inspect", "-c", proxy.config, *form)
        assert report.returncode == 0 and "credential" in report.stdout.lower(), report
        shown[f"inspect {form}"] = report.stdout + report.stderr
    described = proxy.absolute("egressd.internal").get("/")
    assert described.status == 200
    shown["egressd.internal"] = described.body.decode()
    shown["guests"] = "".join(caller.client.received.decode("latin-1") for caller in callers)
    proxy.stop()
    for name in ("stdout", "stderr", proxy.log.path):
        # The log's own signatures are random, so now and then one holds a short secret by chance.
        shown[name] = re.sub(r'"signature":"ME[A-Za-z0-9+/=]{88,94}"', "",
                             Path(proxy.folder, name).read_text())
    for where, text in shown.items():
        for secret in ("canary-", *secrets):
            assert secret not in text, f"{where} holds {secret}:\n{text}"
