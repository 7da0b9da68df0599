"""A real Vault in dev mode, on this machine's loopback: in cleartext, and over TLS as HOST."""

import http.client
import json
import re
import subprocess

from .programs import clean_environment, require_program
from .waiting import PATIENCE, eventually

HOST, ADDRESS, PORT, TLS_PORT = "vault.example.com", "127.0.0.1", 8200, 8210
ROOT_TOKEN = "canary-root"


class VaultServer:
    def __init__(self, authority, folder):
        self._program, self._folder = require_program("vault"), folder
        certificate = str(authority.issue([HOST]))
        tls = dict(address=f"{ADDRESS}:{TLS_PORT}", tls_cert_file=certificate)
        listener = {"listener": [{"tcp": tls | {"tls_key_file": certificate}}]}
        (folder / "vault.json").write_text(json.dumps(listener))

    def __enter__(self):
        command = [self._program, "server", "-dev", "-dev-no-store-token", "-config=vault.json"]
        command += [f"-dev-root-token-id={ROOT_TOKEN}", f"-dev-listen-address={ADDRESS}:{PORT}"]
        output = self._folder / "output"
        with open(output, "wb") as out:
            self._process = subprocess.Popen(
                command, cwd=self._folder, env=clean_environment(HOME=str(self._folder)),
                stdin=subprocess.DEVNULL, stdout=out, stderr=out,
            )
        try:
            self.unseal_key = eventually(
                lambda: re.search(r"Unseal Key: (\S+)\n", output.read_text()),
                lambda: f"Vault's start:\n{output.read_text()}",
                interval=0.05,
            )[1]
            self.wait_until_ready()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def wait_until_ready(self):
        eventually(lambda: self._send("GET", "secret/config")[0] == 200, "Vault's KV engine", 0.05)

    def call(self, method, path, /, **body):
        status, text = self._send(method, path, json.dumps(body) if body else None)
        assert status in (200, 204), (path, status, text)
        return json.loads(text or "{}")

    def write(self, path, /, **body):
        return self.call("POST", path, **body)

    def _send(self, method, path, body=None):
        connection = http.client.HTTPConnection(ADDRESS, PORT, timeout=PATIENCE)
        try:
            connection.request(method, f"/v1/{path}", body, {"X-Vault-Token": ROOT_TOKEN})
            reply = connection.getresponse()
            return reply.status, reply.read()
        finally:
            connection.close()
