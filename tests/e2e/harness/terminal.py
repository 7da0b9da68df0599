"""A pseudo-terminal, and the person who types at it."""

import fcntl
import os
import select
import struct
import termios

from .launcher import assert_no_sanitizer_report
from .waiting import eventually


class Terminal:
    """While it is entered, it is the controlling terminal of `command`, run as the launcher's user.

    The terminal echoes, so wait only for text that differs from what was typed.
    """

    def __init__(self, launcher, *command, env=None):
        self._master, self._slave = os.openpty()
        os.fchown(self._slave, launcher.uid, -1)
        self.resize(24, 80)
        self.screen = ""
        self._seen = 0
        self.process = launcher.start_unconfined(
            "setsid", "--ctty", *command,
            env={"TERM": "dumb"} | (env or {}),
            start_new_session=False,
            **dict.fromkeys(["stdin", "stdout", "stderr"], self._slave),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._read()
        os.close(self._slave)
        os.close(self._master)
        assert_no_sanitizer_report(self.screen)

    def type(self, text):
        os.write(self._master, text.encode())

    def resize(self, rows, columns):
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def expect(self, text):
        """Waits for `text`, and returns what appeared between the previous match and it."""
        start = self._seen
        eventually(lambda: text in self._read()[start:], lambda: f"{text!r} in {self.screen!r}")
        found = self.screen.index(text, start)
        self._seen = found + len(text)
        return self.screen[start:found]

    def _read(self):
        while select.select([self._master], [], [], 0)[0]:
            self.screen += os.read(self._master, 1 << 16).decode(errors="replace").replace("\r", "")
        return self.screen
