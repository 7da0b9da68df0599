"""`egressd run` as one user, with a home, a working folder and a configuration of that user's."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from .decision_log import DecisionLog
from .programs import clean_environment
from .proxy import SANITIZER_REPORT
from .waiting import PATIENCE

# The ordinary user is not 65534, which is how an unmapped owner shows in a user namespace.
USERS = {"root": 0, "user": 4242}
# The caller's own PATH may lead to programs that no other user can execute.
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


def require_system_program(name):
    return shutil.which(name, path=SYSTEM_PATH) or pytest.skip(f"{name} is not installed")


def require_user(uid):
    for line in Path("/proc/self/uid_map").read_text().splitlines():
        first, _, count = map(int, line.split())
        if first <= uid < first + count:
            return
    pytest.skip("scripts/isolate has only one user here: run the suite as root")


def assert_no_sanitizer_report(text):
    assert not SANITIZER_REPORT.search(text), text


class Launcher:
    """While it is entered. On leaving, it kills what it started and looks for sanitizer reports.

    `folder` holds `home`, `work` (the working folder), `config` and the file of `log`. A `policy`
    is TOML text, `flags` go before the `--`, and `env` is laid over `environment`. Further
    keywords, such as `input` or `cwd`, go to the subprocess module.
    """

    def __init__(self, binary, folder, uid, resolver, origin_ca):
        self.binary, self.folder, self.uid = binary, folder, uid
        os.chown(folder, uid, uid)
        self.home, self.work = self.make_folder(folder / "home"), self.make_folder(folder / "work")
        self.config = folder / "settings" / "egressd.toml"
        self.ca_file = self.write(self.config.with_name("roots.pem"), origin_ca.read_bytes())
        self.log = DecisionLog(self.make_folder(folder / "log") / "decisions.jsonl")
        self.environment = clean_environment(PATH=SYSTEM_PATH, HOME=str(self.home))
        self._resolver = resolver
        self._started = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            with process:
                process.kill()
        for process in self._started:
            assert_no_sanitizer_report(self.stderr(process))

    def make_folder(self, path):
        """Makes a folder of the user's, and its parents. A relative path starts from `work`."""
        path = self.folder / "work" / path
        if not path.exists():
            self.make_folder(path.parent)
            path.mkdir()
            os.chown(path, self.uid, self.uid)
        return path

    def write(self, path, content, mode=0o644):
        """Writes a file of the user's. A relative path starts from `work`."""
        path = self.work / path
        self.make_folder(path.parent)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        os.chown(path, self.uid, self.uid)
        path.chmod(mode)
        return path

    def command_line(self, *command, policy="", flags=()):
        """Writes the configuration, and returns the arguments that run `command` under it."""
        self.write(
            self.config,
            f"version = 1\n{policy}\n"
            f"[upstream]\nresolvers = {json.dumps([self._resolver])}\n"
            f"ca_file = {json.dumps(str(self.ca_file))}\n"
            f"[log]\nfile = {json.dumps(str(self.log.path))}\n",
        )
        return list(map(str, [self.binary, "run", "-c", self.config, *flags, "--", *command]))

    def run(self, *command, policy="", flags=(), **options):
        return self.unconfined(*self.command_line(*command, policy=policy, flags=flags), **options)

    def output(self, *command, **options):
        """Runs a command that must succeed, and returns its stdout."""
        result = self.run(*command, **options)
        assert result.returncode == 0, f"exit {result.returncode}:\n{result.stdout}{result.stderr}"
        return result.stdout

    def unconfined(self, *command, **options):
        """Runs a command as the same user in the same place, without egressd."""
        defaults = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 2 * PATIENCE}
        if options.get("input") is not None:
            defaults["stdin"] = None
        result = subprocess.run(command, **self._options(**defaults | options))
        assert_no_sanitizer_report(str(result.stderr))
        return result

    def start(self, *command, policy="", flags=(), **options):
        """Returns a Popen that leads its own session, with pipes for stdin and stdout."""
        line = self.command_line(*command, policy=policy, flags=flags)
        return self.start_unconfined(*line, **options)

    def start_unconfined(self, *command, **options):
        path = self.folder / f"stderr-{len(self._started)}"
        with open(path, "wb") as stderr:
            defaults = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": stderr}
            process = subprocess.Popen(command, **self._options(**defaults | options))
        self._started[process] = path
        return process

    def stderr(self, process):
        """What a started process has written to stderr so far."""
        return self._started[process].read_text(errors="replace")

    def _options(self, env=None, **options):
        defaults = {
            "cwd": self.work,
            "env": self.environment | (env or {}),
            "stdin": subprocess.DEVNULL,
            "start_new_session": True,
        }
        if options.get("text", True):
            defaults |= {"text": True, "errors": "replace"}
        if self.uid != 0:
            defaults |= {"user": self.uid, "group": self.uid, "extra_groups": []}
        return defaults | options
