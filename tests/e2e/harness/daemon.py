"""A program that runs in the background while a test uses it."""

import contextlib
import subprocess

from .launcher import assert_no_sanitizer_report
from .programs import clean_environment
from .waiting import PATIENCE, eventually


@contextlib.contextmanager
def daemon(command, output, is_ready=None, env=None):
    """Its output goes to the file `output`. By default it is an egressd, ready when it says so."""
    with open(output, "wb") as file:
        process = subprocess.Popen(
            list(map(str, command)), env=clean_environment(**env or {}),
            stdin=subprocess.DEVNULL, stdout=file, stderr=file,
        )
    try:
        is_ready = is_ready or (lambda: "egressd: ready" in output.read_text())
        eventually(lambda: process.poll() is not None or is_ready(), output.read_text, 0.02)
        assert process.poll() is None, output.read_text()
        yield process
        process.terminate()
        process.wait(PATIENCE)
        assert_no_sanitizer_report(output.read_text())
    finally:
        process.kill()
        process.wait()
