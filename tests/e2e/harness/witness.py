"""One `egressd witness` process, and a guest's side of the proxy's relay to it."""

import subprocess

from . import isolation
from .launcher import assert_no_sanitizer_report
from .programs import clean_environment
from .waiting import PATIENCE, eventually

VERSION = "egressd-witness/1"


class Witness:
    """Runs on `host` while it is entered, and must exit 0 on SIGTERM."""

    def __init__(self, binary, host, folder, *flags, prefix=()):
        self._command = [*prefix, binary, "witness", *flags]
        self._host, self._stderr = host, folder / f"witness-{id(self)}.stderr"
        self._process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def stderr(self):
        return self._stderr.read_text()

    def start(self):
        assert isolation.is_inside(), "a witness runs only under scripts/isolate"
        with self._host.entered(), open(self._stderr, "wb") as stderr:
            self._process = subprocess.Popen(
                self._command, env=clean_environment(), stdin=subprocess.DEVNULL, stderr=stderr
            )
        eventually(lambda: self._process.poll() is not None or "egressd: ready\n" in self.stderr,
                   lambda: f"the witness's start:\n{self.stderr}")
        assert self._process.poll() is None, self.stderr

    def stop(self):
        self._process.terminate()
        try:
            status = self._process.wait(PATIENCE)
        finally:
            self._process.kill()
        assert_no_sanitizer_report(self.stderr)
        assert status == 0, self.stderr

    def restart(self):
        self.stop()
        self.start()


def words(reply, kind):
    """The words of a message from the proxy, after its version and kind."""
    assert reply.status == 200, reply
    version, its_kind, *rest = reply.body.decode().split()
    assert (version, its_kind) == (VERSION, kind), reply
    return rest


def get_nonce(client, choice):
    return words(client.request("POST", f"/audit/nonce/{choice}"), "grant")[0]


def ask_about(client, nonce):
    about, testimony = words(client.request("POST", f"/audit/question/{nonce}"), "testimony")
    assert about == nonce
    return testimony
