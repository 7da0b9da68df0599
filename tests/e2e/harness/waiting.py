"""Waiting on conditions, always with a deadline."""

import time

# Seconds before a wait fails. It is spent only by failing tests, so it allows for a slow machine.
PATIENCE = 20


def eventually(probe, describe, interval=0.005):
    """Returns the first true result of `probe`. `describe` is text, or a function that gives it."""
    deadline = time.monotonic() + PATIENCE
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up on {describe() if callable(describe) else describe}")
        time.sleep(interval)
    return result


def wait_for(event):
    assert event.wait(PATIENCE), "gave up on an event"
