"""Hosts, servers and clients for testing the real binary. conftest.py makes fixtures of them."""

import pytest

pytest.register_assert_rewrite(
    "harness.checks", "harness.client", "harness.firewalled", "harness.neighbour", "harness.proxy"
)
