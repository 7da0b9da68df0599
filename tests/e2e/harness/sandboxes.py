"""Sandboxes for the tests: `a` and `b` by source address, `c` and `d` by token."""

import base64
import socket

from . import dns
from .waiting import PATIENCE

A, A2, B, STRANGER = "127.10.0.1", "127.10.0.2", "127.11.0.1", "127.12.0.1"
TOKENS = {"c": "dummy-token-of-c", "d": "dummy:token of d"}
IDENTITIES = {
    "a": 'sources = ["127.10.0.0/16"]',
    "b": 'sources = "127.11.0.1"',
    "c": 'token.file = "c.token"',
    "d": 'token.file = "d.token"',
}


def tables(**extra):
    """The four [sandbox] tables. A keyword adds lines to that one, or removes it with None."""
    return "".join(
        f'\n[sandbox.{name}]\npolicy = "{name}.toml"\n{identity}\n{extra.get(name, "")}\n'
        for name, identity in IDENTITIES.items()
        if extra.get(name, "") is not None
    )


def policy(name, more=""):
    """NAME.example.com and shared.example.com, with every method."""
    rule = '[[allow]]\nname = "{}"\nhost = "{}.example.com"\nmethods = "*"\n'
    return "version = 1\n" + rule.format("shared", "shared") + rule.format("own", name) + more


def files(**more):
    policies = {f"{name}.toml": policy(name, more.get(name, "")) for name in IDENTITIES}
    return policies | {f"{name}.token": token + "\n" for name, token in TOKENS.items()}


def login(user, token=None):
    pair = f"{user}:{TOKENS[user] if token is None else token}"
    return {"Proxy-Authorization": "Basic " + base64.b64encode(pair.encode()).decode()}


def look_up(proxy, source, name):
    """The reply's code and its number of answers."""
    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.settimeout(PATIENCE)
        udp.bind((source, 0))
        udp.sendto(dns.query(name), proxy.listeners["dns"][0])
        return dns.summary(udp.recv(512))[1:]
