"""`run --push`, with real git against nginx."""

import base64
import re

import pytest

from harness import addresses
from harness.web_server import GIT_HOST, GIT_PASSWORD, GIT_USER, GITHUB_HOST, GITHUB_REPOSITORY

pytestmark = [pytest.mark.commands, pytest.mark.parametrize("launcher", ["user"], indirect=True)]

PUSH = ["--push", "agent/*"]
TOKEN = "dummy-forge-token"


@pytest.fixture
def web(web_server, unconfigured, launcher):
    unconfigured.answers = dict.fromkeys([GIT_HOST, GITHUB_HOST], [addresses.WEB_V4])
    web_server.forget_requests()
    launcher.make_repository()
    yield web_server
    for name in ("private", GITHUB_REPOSITORY):
        web_server.git("-C", f"repositories/{name}.git", "update-ref", "-d", "refs/heads/agent/x")


def branches(web, name):
    return web.git("-C", f"repositories/{name}.git", "branch", "--format=%(refname:short)").split()


def store_login(launcher):
    launcher.write(launcher.home / ".git-credentials",
                   f"https://{GIT_USER}:{GIT_PASSWORD}@{GIT_HOST}\n", 0o600)
    launcher.outside("git config --global credential.helper store")


@pytest.mark.parametrize("remote, setting", [
    (f"https://{GIT_HOST}/private.git", ""),
    (f"git@{GIT_HOST}:private.git", ""),
    (f"ssh://git@{GIT_HOST}:2222/private", ""),
    ("work:private.git", f"url.git@{GIT_HOST}:.insteadOf work:"),
    (f"https://{GIT_HOST}/private.git", f"url.git@{GIT_HOST}:.insteadOf https://{GIT_HOST}/"),
    (f"https://{GIT_HOST}/private.git", f"url.git@{GIT_HOST}:.pushInsteadOf https://{GIT_HOST}/"),
    (f"https://{GIT_USER}@{GIT_HOST}/private.git", ""),
    (f"https://{GIT_USER}:{GIT_PASSWORD}@{GIT_HOST}/private.git", ""),
])
def test_it_fetches_and_pushes_only_to_those_branches(launcher, web, remote, setting):
    store_login(launcher)
    launcher.outside(f"git remote add origin {remote}; git config --global {setting or 'a.b c'}")
    result = launcher.run_with(PUSH, "sh", "-ec", f"""
        git fetch -q; git push -q -u origin HEAD:agent/x
        for ref in HEAD:other HEAD:refs/tags/v1 :agent/x; do git push origin $ref && exit 1; done
        git ls-remote https://{GIT_HOST}/public.git && exit 1
        env; git config --list""")
    assert result.returncode == 0, result.stderr
    assert branches(web, "private") == ["agent/x", "main"]
    assert GIT_PASSWORD not in result.stdout + result.stderr
    assert "the policy allows no push to this ref" in result.stderr
    assert f"git may fetch {GIT_HOST}/private, and push to agent/*" in result.stderr
    assert launcher.outside("git config remote.origin.url").strip() == remote


@pytest.mark.parametrize("flags", [[], ["--use", "github"], ["--allow", f"* {GITHUB_HOST}"]])
def test_githubs_variable_serves_and_no_wider_rule_takes_the_push(launcher, web, flags):
    launcher.outside(f"git remote add origin git@ssh.{GITHUB_HOST}:{GITHUB_REPOSITORY}.git")
    script = "git push -q origin HEAD:agent/x; ! git push origin HEAD:other"
    result = launcher.run_with(PUSH + flags, "sh", "-ec", script, env={"GITHUB_TOKEN": TOKEN})
    assert result.returncode == 0, result.stderr
    assert branches(web, GITHUB_REPOSITORY) == ["agent/x", "main"]
    login = base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()
    assert {one["authorization"] for one in web.requests()} == {f"Basic {login}"}


def test_its_token_goes_with_no_other_rule(launcher, web):
    store_login(launcher)
    launcher.outside(f"git remote add origin git@{GIT_HOST}:private.git")
    launcher.run_with([*PUSH, "--allow", GIT_HOST], "curl", f"https://{GIT_HOST}/data.bin")
    assert web.wait_for_request(target="/data.bin")["authorization"] == ""


@pytest.mark.parametrize("remote, cause", [
    (None, "one remote, or with one named origin"),
    (f"git@{GIT_HOST}:private.git", f"no token for {GIT_HOST}"),
    (f"http://{GIT_HOST}/private.git", "must be HTTPS or SSH"),
    ("/srv/private.git", "is a local path"),
    (f"'https://{GIT_HOST}/*'", "no plain host and path"),
])
def test_what_is_missing_is_named(launcher, web, remote, cause):
    if remote:
        launcher.outside(f"git remote add origin {remote}")
    result = launcher.run_with(PUSH, "true", env={"GITHUB_TOKEN": TOKEN})
    assert result.returncode == 125 and cause in result.stderr


@pytest.mark.parametrize("path", ["acme/app.git/git-receive-pack?x=1", "a/b/GIT-receive-pack"])
def test_a_rule_that_keeps_the_token_takes_no_push(launcher, web, path):
    launcher.outside(f"git remote add origin https://{GITHUB_HOST}/{GITHUB_REPOSITORY}")
    update = f"{'0' * 40} {'1' * 40} refs/heads/main\n"
    launcher.run_with(
        [*PUSH, "--use", "github", "--allow", f"* {GITHUB_HOST}"], "curl", "--data-binary",
        f"{len(update) + 4:04x}{update}0000", f"https://{GITHUB_HOST}/{path}",
        env={"GITHUB_TOKEN": TOKEN}, check=True)
    assert web.requests() == []


def test_git_shows_why_a_borrowed_token_takes_no_push(launcher, web):
    launcher.outside(f"git remote add origin https://{GITHUB_HOST}/{GITHUB_REPOSITORY}")
    result = launcher.run_with(
        [*PUSH, "--use", "github", "--allow", f"* {GITHUB_HOST}"], "git", "push",
        f"https://{GITHUB_HOST}/other/app.git", "HEAD:main", env={"GITHUB_TOKEN": TOKEN})
    assert result.returncode == 128 and web.requests() == []
    assert re.search(r"^remote: .*needs a `git.push` rule", result.stderr, re.M), result.stderr


def test_the_token_of_a_policys_git_rule_takes_no_other_push(launcher, origin):
    host = "api.example.com"
    policy = f"""
        [[allow]]
        host = "{host}"
        paths = ["/app.git/**"]
        git.push = ["refs/heads/agent/*"]
        credential = "forge"
        [credential.forge]
        hosts = ["{host}"]
        from.env = "FORGE_TOKEN"
    """
    update = f"{'0' * 40} {'1' * 40} refs/heads/main\n"
    launcher.output(
        "curl", "--data-binary", f"{len(update) + 4:04x}{update}0000",
        f"https://{host}/other.git/git-receive-pack", f"https://{host}/issues",
        policy=policy, flags=["--allow", f"POST {host}"], env={"FORGE_TOKEN": TOKEN})
    assert origin.targets == ["/issues"]
    assert origin.only_request().header("authorization") == f"Bearer {TOKEN}"


def test_a_command_cannot_choose_the_repository(launcher, web):
    token = {"GITHUB_TOKEN": TOKEN}
    launcher.outside(f"git remote add origin https://{GITHUB_HOST}/{GITHUB_REPOSITORY}")
    launcher.run_with(PUSH, "sh", "-c", "git init -q web; cd web; git remote add origin "
                      f"https://{GITHUB_HOST}/a/secret; git config egressd.trusted true", env=token)
    inner = launcher.work / "web"
    assert "could have made" in launcher.run_with(PUSH, "true", cwd=inner, env=token).stderr
    launcher.outside("git config egressd.trusted true", cwd=inner)
    assert "a/secret" in launcher.run_with(PUSH, "true", cwd=inner, env=token).stderr


@pytest.mark.parametrize("flags", [PUSH, ["--use", "npm"]])
def test_no_program_that_a_command_could_write_runs_outside(launcher, web, flags):
    launcher.outside(f"git remote add origin git@{GITHUB_HOST}:{GITHUB_REPOSITORY}")
    folders = [launcher.work / "bin", launcher.home / "tools"]
    for folder in folders:
        for name in ("ssh", "npm", "yarn"):
            launcher.write(folder / name, f"#!/bin/sh\ntouch {launcher.home}/ran\n", 0o755)
    launcher.write(launcher.home / ".npmrc", "registry=https://mirror.example\n")
    variables = {"GITHUB_TOKEN": TOKEN, "PATH": ":".join(map(str, [*folders, "/usr/bin"]))}
    launcher.run_with([*flags, "--write", "~/tools"], "true", env=variables, check=True,
                      cwd=launcher.make_folder("below"))
    assert not (launcher.home / "ran").exists()
