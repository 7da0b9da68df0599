"""`egressd diff`: what it finds, and that `egressd test` agrees with its examples."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.commands

ROOT = Path(__file__).resolve().parents[2]
KEY = '[credential.key]\nhosts = "a.example"\nfrom.env = "KEY"\n'


def allow(keys="", host="a.example"):
    return f'[[allow]]\nhost = "{host}"\n{keys}\n'


def diff(cli, old, new, *flags):
    files = {"old.toml": "version = 1\n" + old, "new.toml": "version = 1\n" + new}
    return cli("diff", *flags, *files, files=files)


def changes(cli, old, new):
    result = diff(cli, old, new, "--json")
    found = json.loads(result.stdout)
    assert result.returncode == int(found["wider"])
    return found["changes"]


def gate_gives(cli, policy, example, verdict):
    keys = example | {"expect": verdict, "evasions": False}
    case = "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
    return cli("test", policy, "t.toml", files={"t.toml": "[[test]]\n" + case}).returncode == 0


POST = 'methods = "POST"\n'
WIDENINGS = [
    ("host", allow(), allow() + allow(host="b.example")),
    ("host", allow(host="x.a.example"), allow(host="*.a.example")),
    ("port", allow(), allow() + allow("port = 8443")),
    ("scheme", allow(), allow() + allow('scheme = "http"')),
    ("method", allow(), allow('methods = "*"')),
    ("path", allow('paths = "/a/*"'), allow('paths = "/a/**"')),
    ("path", allow('paths = "/a*b"'), allow('paths = "/a*b*"')),
    ("query", allow('query.k = "a"'), allow('query.k = "a*"')),
    ("deny_rule", allow() + '[[deny]]\npaths = "/a/**"', allow() + '[[deny]]\npaths = "/a/*"'),
    ("request_size", allow(POST + "max_request_body = 10"), allow(POST + "max_request_body = 11")),
    ("address", allow('addresses = "10.0.0.0/16"'), allow('addresses = "10.0.0.0/15"')),
    ("body", allow('json.deny = "/a/*/b"'), allow('methods = ["GET", "POST"]')),
    ("body", allow('json.deny = ["/a", "/**/b"]'), allow('json.deny = "/a"')),
    ("body", allow('json.allow."/a" = "x"'), allow('json.allow."/a" = ["x", 7]')),
    ("body", allow('json.deny = "/**/b"'), allow('json.deny = "/**/b"\njson.except = "/a"')),
    ("body", allow('mcp.tools = "t"\njson.deny = "/params/arguments"'), allow('mcp.tools = "t"')),
    ("body", 'use = "openai"', 'use = "openai+remote_mcp"'),
    ("websocket", allow(), allow("websocket = true")),
    ("guest_credentials", allow('guest_credentials = "refuse"'), allow()),
    ("body", allow('git.push = "refs/heads/a/*"'), allow('git.push = "refs/heads/*"')),
    ("body", allow('git.push = "refs/*"'), allow('git = { push = "refs/*", delete = true }')),
    ("body", allow('graphql.operations = "query"'),
     allow('graphql.operations = ["query", "mutation"]')),
    ("body", allow('graphql.operations = "query"\nmethods = "POST"'),
     allow('graphql.operations = "query"\nmethods = "POST"\nquery.k = "*"')),
    ("body", allow('mcp.tools = "read"'), allow('mcp.tools = "read*"')),
]


@pytest.mark.parametrize("kind, old, new", WIDENINGS, ids=[row[0] for row in WIDENINGS])
def test_a_widening_has_an_example_and_its_reverse_is_narrower(cli, kind, old, new):
    found = changes(cli, old, new)
    assert {(change["direction"], change["kind"]) for change in found} == {("wider", kind)}
    for change in found:
        assert gate_gives(cli, "old.toml", change["example"], "deny")
        assert gate_gives(cli, "new.toml", change["example"], "allow")
    assert {change["direction"] for change in changes(cli, new, old) if change["proved"]} == {
        "narrower"}


@pytest.mark.parametrize("host, keys", [("a.example", ""), ("b.example", 'credential = "key"')])
def test_without_its_git_rule_a_borrowed_credential_can_push(cli, host, keys):
    rest = KEY.replace('"a.example"', '["a.example", "b.example"]')
    rest += allow('paths = "/own"\ncredential = "key"') + allow(POST + "credential = true")
    git = allow(f'paths = "/own"\nmethods = "GET"\ngit.push = []\n{keys}', host)
    opened = [change["example"]["request"] for change in changes(cli, rest + git, rest)
              if change["direction"] == "wider"]
    assert any(url.endswith("/git-receive-pack") for url in opened)


@pytest.mark.parametrize("old, new", [
    (allow('paths = ["/a", "/b"]'), allow('paths = "/b"') + allow('name = "x"\npaths = "/a"')),
    (allow('paths = "/a/**"'), allow('paths = ["/a/*/b", "/a/**"]')),
    (allow('max_request_body = "1KiB"'), "# why\n" + allow("max_request_body = 1024", "A.example")),
    (allow("path_regex = '/a+'"), allow("path_regex = '/a+'\nname = 'other'")),
    ('limits.idle_timeout = "1m"', "limits.idle_timeout = 60"),
])
def test_another_spelling_is_no_change(cli, old, new):
    assert changes(cli, old, new) == []


def test_a_new_order_can_lend_a_credential(cli):
    plain, keyed = allow('paths = "/public/**"'), allow('credential = "key"')
    change, stripped = changes(cli, plain + keyed + KEY, keyed + plain + KEY)
    assert (change["direction"], change["kind"], change["after"]) == ("wider", "credential", "key")
    assert (stripped["direction"], stripped["kind"]) == ("narrower", "guest_credentials")
    assert change["example"]["request"].startswith("GET https://a.example/public")


@pytest.mark.parametrize("old, new, subject", [
    (allow("path_regex = '/a[0-9]'"), allow("path_regex = '/a[0-8]'"), "https://a.example"),
    (KEY, KEY.replace('"KEY"', '"ADMIN_KEY"'), "credential.key.from.env"),
    ("", 'upstream.proxy = "http://proxy.example:3128"', "upstream.proxy"),
    ("", 'upstream.resolvers = "192.0.2.1"', "upstream.resolvers"),
    ("", 'listen.proxy = "0.0.0.0:3128"', "listen.proxy"),
    ("", 'log.on_failure = "drop"', "log.on_failure"),
])
def test_what_is_not_proved_narrower_is_wider_and_says_so(cli, old, new, subject):
    for pair in ((old, new), (new, old)):
        found = {(one["direction"], one["subject"], one["proved"]) for one in changes(cli, *pair)}
        assert found == {("wider", subject, False)}
    assert "counts as wider" in diff(cli, old, new).stdout


@pytest.mark.parametrize("narrow, wide", [
    ("", 'mode = "observe"'),
    ("describe = false", ""),
    ('budget.requests = "10/min"', 'budget.requests = "20/min"'),
    ('budget.bytes_out = "1MiB"', ""),
    ("", KEY),
    (allow('rate = "1/s"'), allow()),
    (allow("max_response_body = 1"), allow()),
    ('use = "github:acme/app"', 'use = ["github:acme/app", "pypi"]'),
])
def test_limits_have_a_direction(cli, narrow, wide):
    assert {change["direction"] for change in changes(cli, narrow, wide)} == {"wider"}
    assert {change["direction"] for change in changes(cli, wide, narrow)} == {"narrower"}


def test_each_sandbox_is_compared_with_its_own_file(cli, tmp_path):
    table = '[sandbox.ci]\npolicy = "{}"\nsources = "10.0.0.0/24"\n'
    (tmp_path / "a.toml").write_text("version = 1\n" + allow())
    (tmp_path / "b.toml").write_text("version = 1\n" + allow() + allow(host="b.example"))
    [change] = changes(cli, table.format("a.toml"), table.format("b.toml"))
    assert (change["sandbox"], change["subject"]) == ("ci", "https://b.example")


JAIL = '[sandbox.jail]\npolicy = "a.toml"\nsources = "10.0.0.0/24"\n'
BIG = '[sandbox.big]\npolicy = "a.toml"\ntoken.env = "TOKEN"\n'


@pytest.mark.parametrize("old, new, status", [
    (JAIL, JAIL.replace("/24", "/25"), 0),
    (BIG + JAIL, JAIL, 0),
    (BIG + JAIL, BIG + JAIL.replace("/24", "/25"), 1),
    (BIG + JAIL, BIG, 1),
    (BIG + JAIL, BIG + JAIL + "budget.connections = 10000", 1),
])
def test_what_a_sandbox_loses_may_free_its_clients(cli, tmp_path, old, new, status):
    (tmp_path / "a.toml").write_text("version = 1\n")
    result = diff(cli, old, new)
    assert result.returncode == status and "both sides read" in result.stderr


def test_a_named_address_may_be_the_proxys_own(cli):
    [change] = changes(cli, allow(host="8.8.8.8"), allow('addresses = "8.8.8.8"', "8.8.8.8"))
    assert (change["direction"], change["kind"], change["proved"]) == ("wider", "address", False)


def test_a_file_that_does_not_load_is_no_verdict(cli):
    for pair in ((allow(), "allow = 3"), ("allow = 3", allow())):
        result = diff(cli, *pair)
        assert (result.returncode, result.stdout) == (2, "")


def test_markdown_keeps_a_policys_text_in_its_cell(cli):
    text = diff(cli, "", allow('query.k = "`|<b>"'), "--format", "markdown").stdout
    rows = [line for line in text.splitlines() if line.startswith("|")]
    assert "WIDER" in text and "<b>" not in re.sub(r"(`+).*?\1", "", text)
    assert len(rows) == 3 and {len(re.findall(r"(?<!\\)\|", row)) for row in rows} == {6}


@pytest.mark.parametrize("edit, status", [
    (lambda text: text + "# a remark\n", 0),
    (lambda text: text.replace('"5MiB"', '"6MiB"'), 1),
    (lambda text: text.replace('["query"]', '["query", "mutation"]'), 1),
], ids=["same", "wider", "failing"])
def test_the_manuals_workflow(binary, tmp_path, edit, status):
    workflow = (ROOT / "docs" / "policy-in-ci.md").read_text().split("```yaml")[1].split("```")[0]
    steps = re.findall(r"run: (egressd .*)", workflow)
    assert [step.split()[1] for step in steps] == ["check", "test", "diff"]
    policy = (ROOT / "configs" / "examples" / "ci-job.toml").read_text()
    for folder, text in (("base", policy), ("new", edit(policy))):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "egressd.toml").write_text(text)
    environment = {"PATH": f"{binary.parent}:{os.defpath}", "GITHUB_STEP_SUMMARY": "summary.md"}
    script = ["bash", "-ec", "\n".join(steps)]
    assert subprocess.run(script, cwd=tmp_path, env=environment, timeout=60).returncode == status
