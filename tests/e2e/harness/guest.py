"""Runs real clients on the guest host, from where only this machine can be reached."""

import subprocess

from . import addresses
from .programs import clean_environment, require_program
from .waiting import PATIENCE

CA_VARIABLES = ["SSL_CERT_FILE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE"]
WITH_OWN_RESOLVER = 'mount --bind "$0" /etc/resolv.conf && exec "$@"'


class Guest:
    """Each command runs in `home`, in a mount namespace with the guest's own resolv.conf."""

    def __init__(self, host, home):
        home.mkdir()
        self.host, self.home = host, home
        self.environment = clean_environment(
            HOME=str(home), GIT_CONFIG_NOSYSTEM="1", GIT_TERMINAL_PROMPT="0"
        )
        self._resolv_conf = home / "resolv.conf"
        self._resolv_conf.write_text("nameserver 127.0.0.1\n")  # Nothing listens there.

    def trust(self, proxy):
        self.environment |= dict.fromkeys(CA_VARIABLES, str(proxy.ca_file))
        (self.home / ".wgetrc").write_text(f"ca_certificate = {proxy.ca_file}\n")

    def use_proxy_variables(self, proxy):
        url = "http://" + addresses.join(*proxy.listeners["proxy"][0])
        self.environment |= {"http_proxy": url, "https_proxy": url}
        self.trust(proxy)

    def use_dns(self, proxy, more_lines=""):
        self._resolv_conf.write_text(f"nameserver {proxy.listeners['dns'][0][0]}\n{more_lines}")
        self.trust(proxy)

    def run(self, program, *arguments):
        wrapper = ["unshare", "--mount", "sh", "-c", WITH_OWN_RESOLVER, self._resolv_conf]
        with self.host.entered():
            return subprocess.run(
                [*wrapper, require_program(program), *arguments],
                cwd=self.home,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=2 * PATIENCE,
            )

    def output(self, program, *arguments):
        """Runs a command that must succeed, and returns its stdout."""
        result = self.run(program, *arguments)
        assert result.returncode == 0, f"{program} exited {result.returncode}: {result.stderr}"
        return result.stdout
