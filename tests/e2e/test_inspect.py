"""`egressd inspect`. Each difference is made in a sandbox that was first seen to match."""

import json
import os
import re
import secrets
import stat
import subprocess
from pathlib import Path

import pytest

from harness import addresses
from harness.gateway import GATEWAY, GUEST, PROXY_PORT, Gateway, address_commands
from harness.inspector import CAP_NET_RAW, assert_as_in_proc, egressd, inspect, stand_in
from harness.launcher import USERS, require_user
from harness.network import Host
from harness.processes import descendants, read_line
from harness.programs import require_program
from harness.proxy import Proxy
from harness.waiting import eventually

SECRET, TOKEN = "dummy-secret-7c1f09aa52e3", "dummy-token-40b1d6e8c97f2a35"
CONTROL = {"control": "control.sock"}
READ = '[[allow]]\nhost = "docs.example.com"\nguest_credentials = "strip"\n'
CREDENTIAL = '[credential.api]\nhosts = ["api.example.com"]\nfrom.file = "api.key"\n'
UPLOAD = """
[[allow]]
name = "upload"
host = "api.example.com"
methods = ["POST"]
max_request_body = 1000
credential = "api"
"""
WAIT = ("sh", "-c", "echo ready; exec cat")
FLAWS = {
    "uid": {"uid": 0},
    "capabilities": {"capabilities": 1 << CAP_NET_RAW},
    "no_new_privs": {"no_new_privs": False},
    "seccomp": {"seccomp": False},
    "host_network": {"network": None},
}
as_user = pytest.mark.parametrize("launcher", ["user"], indirect=True)
needs_tun = pytest.mark.skipif(not os.access("/dev/net/tun", os.W_OK), reason="no /dev/net/tun")


def ids(report, level):
    return {finding["id"] for finding in report["findings"] if finding["level"] == level}


class Run:
    """A run that waits, under a name that no other suite on this machine has."""

    def __init__(self, launcher, name=None, policy=READ, flags=()):
        self.launcher, self.name = launcher, name or secrets.token_hex(6)
        self.process = launcher.start(*WAIT, policy=policy, flags=["--name", self.name, *flags])
        assert read_line(self.process) == "ready"
        self.init, self.command = descendants(self.process.pid)
        self.network = f"/proc/{self.command}/ns/net"
        self.owner = dict(user=launcher.uid, group=launcher.uid) if launcher.uid else {}

    def inspect(self, *flags):
        return inspect(self.launcher.binary, self.name, *flags, **self.owner)

    def inspect_as_root(self, *flags):
        control = self.inspect()["running"]["control"]
        return inspect(self.launcher.binary, "--control", control, *flags)

    def ip(self, *arguments):
        subprocess.run(["nsenter", f"--net={self.network}", "ip", *arguments], check=True)


def test_a_sound_run_matches_and_is_as_in_proc(launcher):
    run = Run(launcher)
    report = run.inspect()
    assert (report["verdict"], report["findings"]) == ("match", [])
    proxy, processes = report["running"]["proxy"], report["running"]["processes"]
    assert [one["pid"] for one in (proxy, *processes)] == [run.process.pid, run.init, run.command]
    for process in (proxy, *processes):
        assert_as_in_proc(process)

    applied = report["applied"]["confinement"]
    assert applied["privileges"] == processes[1]["privileges"]
    assert applied["uid_map"].split() == Path(f"/proc/{run.command}/uid_map").read_text().split()
    assert str(launcher.config) in applied["mounts"]["read_only"]
    assert (processes[1]["routes"], applied["kvm"]) == ([], False)
    assert report["applied"]["sandboxes"][0]["allow"][0]["hosts"] == ["docs.example.com"]


@as_user
@pytest.mark.parametrize("flaw", FLAWS)
def test_each_flaw_of_a_process_in_a_run(launcher, flaw):
    run = Run(launcher)
    with stand_in(run.network) as sound, stand_in(**{"network": run.network} | FLAWS[flaw]) as pid:
        assert run.inspect_as_root("--pid", sound)["failures"] == set()
        report = run.inspect_as_root("--pid", pid)
        assert report["failures"] == {flaw}
        assert_as_in_proc(report["running"]["processes"][-1])


@as_user
def test_an_unreadable_namespace_is_no_match(launcher):
    run = Run(launcher)
    with stand_in(run.network) as sound, stand_in(run.network, dumpable=False) as hidden:
        assert run.inspect("--pid", sound)["failures"] == set()
        report = run.inspect("--pid", hidden)
    assert report["failures"] == {"namespace_unreadable"}
    assert report["running"]["processes"][-1]["network_namespace"] is None
    assert run.inspect("--pid", hidden)["failures"] == {"unreadable"}


@as_user
def test_a_process_of_another_run(launcher):
    run, other = Run(launcher), Run(launcher)
    assert run.inspect("--pid", other.command)["failures"] == {"network_namespace"}


def test_an_extra_interface_or_route_in_a_run(launcher):
    run = Run(launcher)
    run.ip("link", "add", "extra0", "type", "veth", "peer", "name", "extra1")
    assert run.inspect()["failures"] == {"interfaces"}
    run.ip("link", "delete", "extra0")
    assert run.inspect()["failures"] == set()
    run.ip("route", "add", "192.0.2.0/24", "dev", "lo")
    report = run.inspect()
    assert report["failures"] == {"routes"}
    assert "192.0.2.0/24 on lo" in report["text"]


def tunnel_name():
    """That of one of the kernel's own tunnels, whose module is not loaded."""
    for name in ("tunl0", "erspan0", "ip6_vti0", "ip_vti0"):
        if f"{name}:" not in Path("/proc/self/net/dev").read_text():
            return name
    pytest.skip("the kernel has taken every tunnel's name")


def test_a_link_with_a_tunnels_name_is_excused_only_while_down(launcher):
    run, name = Run(launcher), tunnel_name()
    run.ip("link", "add", name, "type", "bridge")
    run.ip("link", "set", name, "addrgenmode", "none")
    assert run.inspect()["failures"] == set()
    run.ip("link", "set", name, "up")
    assert run.inspect()["failures"] == {"interfaces"}


def test_a_run_whose_policy_was_edited_and_never_reloads(launcher):
    run = Run(launcher, flags=["--allow", "flag.example.com", "--use", "pypi"])
    control = run.inspect()["running"]["control"]
    assert run.inspect("-c", launcher.config)["verdict"] == "match"
    launcher.write(launcher.config, launcher.config.read_text().replace("docs.", "other."))
    refused = egressd(launcher.binary, "reload", "--control", control)
    assert refused.returncode == 1 and "fixed" in refused.stderr
    assert run.inspect()["failures"] == {"policy_not_loaded"}


def test_runs_may_share_a_name(launcher):
    first = Run(launcher)
    second = Run(launcher, first.name)
    unsure = egressd(launcher.binary, "inspect", first.name, **first.owner)
    assert unsure.returncode == 1
    for run in (first, second):
        assert f"--pid {run.process.pid}," in unsure.stderr
        for pid in (run.process.pid, run.command):
            assert run.inspect("--pid", pid)["running"]["proxy"]["pid"] == run.process.pid

    second.process.kill()
    second.process.wait()
    control = Path(first.inspect()["running"]["control"])
    first.process.communicate()
    assert not control.exists()
    gone = egressd(launcher.binary, "inspect", first.name, "--json", **first.owner)
    assert gone.returncode == 1 and first.name in gone.stderr
    assert json.loads(gone.stdout)["verdict"] == "differs"
    launcher.output("true")
    assert not list(control.parent.glob(f"{first.name}.*"))


def test_no_guest_sees_the_socket_of_a_later_run(launcher):
    look = 'echo ready; read path; test -e "$path" || touch "$path" || echo hidden'
    early = launcher.start("sh", "-c", look, flags=["--expose", "/tmp"])
    assert read_line(early) == "ready"
    control = Path(Run(launcher).inspect()["running"]["control"])
    assert control.is_socket() and control.parent.stat().st_mode & 0o777 == 0o700
    assert early.communicate(f"{control}\n")[0] == "hidden\n"
    assert launcher.run("true", flags=["--expose", control.parent]).returncode == 125


@pytest.mark.parametrize("launcher", ["root"], indirect=True)
def test_a_run_that_cannot_register_is_confined_all_the_same(launcher):
    launcher.output("true")
    folder = Path("/run/egressd-runs")
    folder.chmod(0o777)
    try:
        result = launcher.run("sh", "-c", f"test ! -e {folder} && grep ^Seccomp: /proc/self/status")
        distrust = egressd(launcher.binary, "inspect")
    finally:
        folder.chmod(0o700)
    assert result.stdout.split() == ["Seccomp:", "2"]
    assert "will not find this run" in result.stderr
    assert distrust.returncode == 1 and "not this user's alone" in distrust.stderr


class Site(Gateway):
    """A proxy, and a sandbox behind its firewall."""

    def __init__(self, binary, folder, interface):
        require_program("nft")
        require_user(USERS["user"])
        super().__init__(bridged=interface == "br0")
        self.binary = binary
        sandbox = f'policy = "build.toml"\nsources = {json.dumps(GUEST)}\ninterface = "{interface}"'
        self.proxy = Proxy(
            binary,
            folder,
            f"[sandbox.build]\n{sandbox}\n",
            files={"build.toml": f"version = 1\n{READ}"},
            listen=dict.fromkeys(("transparent", "dns", "metrics"))
            | {"proxy": [addresses.join(address, PROXY_PORT) for address in GATEWAY], **CONTROL},
        )
        self.output(str(binary), "firewall", "-c", self.proxy.config, "--apply")
        self.table = re.search(r"table inet (\S+)", self.ruleset())[1]

    def inspect(self, *flags, **options):
        """From outside the proxy's network namespace."""
        return inspect(self.binary, "build", "-c", self.proxy.config, *flags, **options)


@pytest.fixture
def site(request, network, binary, tmp_path):
    site = Site(binary, tmp_path, getattr(request, "param", "port0"))
    with site.machine.entered():
        site.proxy.__enter__()
    with stand_in(site.guest.path) as site.pid:
        report = site.inspect("--pid", site.pid)
        assert report["failures"] == set(), report["text"]
        yield site
    site.proxy.stop()
    site.close()


@pytest.mark.parametrize("site", ["port0", "br0"], indirect=True)
def test_a_sound_firewalled_sandbox_matches_and_is_as_in_proc(site):
    with site.machine.entered():
        running = site.inspect("--pid", site.pid)["running"]
    (guest,), (firewall,) = running["processes"], running["firewalls"]
    assert (running["proxy"]["pid"], guest["pid"]) == (site.proxy.process.pid, site.pid)
    assert_as_in_proc(running["proxy"])
    assert_as_in_proc(guest)
    for destination, gateway in zip(("0.0.0.0/0", "::/0"), GATEWAY):
        assert dict(destination=destination, gateway=gateway, interface="eth0") in guest["routes"]
    assert firewall["differences"] == []
    assert f"tcp {GATEWAY[0]}:{PROXY_PORT}" in firewall["openings"]


@pytest.mark.parametrize("flaw", FLAWS)
def test_each_flaw_of_a_container(site, flaw):
    with stand_in(**{"network": site.guest.path} | FLAWS[flaw]) as pid:
        assert site.inspect("--pid", pid)["failures"] == {flaw}


def test_a_container_in_the_proxys_namespace(site):
    with stand_in(site.machine.path) as pid:
        assert site.inspect("--pid", pid)["failures"] == {"host_network"}


def test_an_extra_interface_in_a_container(site):
    site.machine.ip(f"link add side0 type veth peer name eth1 netns {site.guest.path}")
    assert site.inspect("--pid", site.pid)["failures"] == {"interfaces"}


def test_a_container_on_a_link_that_is_not_the_sandboxs(site):
    with stand_in(site.neighbour.path) as pid:
        assert site.inspect("--pid", pid)["failures"] == {"interfaces"}


@needs_tun
def test_a_tap_counts_unless_the_process_holds_it(site):
    with stand_in(site.guest.path, tap="tap0") as machine:
        assert site.inspect("--pid", machine)["failures"] == set()
        assert site.inspect("--pid", site.pid)["failures"] == {"interfaces"}


@needs_tun
@pytest.mark.parametrize("site", ["br0"], indirect=True)
def test_a_tap_held_from_outside_must_be_guarded(site):
    with stand_in(Host(f"bare{site.pid}").path, outer_tap=(site.machine.path, "tap9")) as machine:
        report = site.inspect("--pid", machine)
        assert report["failures"] == {"interfaces"} and "holds tap9" in report["text"]
        site.machine.ip("link set tap9 master br0")
        site.output(str(site.binary), "firewall", "-c", site.proxy.config, "--apply")
        assert site.inspect("--pid", machine)["failures"] == set()


@needs_tun
def test_a_held_tap_is_known_by_its_namespace_and_not_its_name(site):
    bare = Host(f"bare{site.pid}")
    with stand_in(bare.path, outer_tap=(site.beyond.path, "port0")) as machine:
        assert site.inspect("--pid", machine)["failures"] == {"interfaces"}
    with stand_in(bare.path, tap="tap9", outer_tap=(site.machine.path, "tap9")) as machine:
        assert site.inspect("--pid", machine)["failures"] == {"interfaces"}
    site.machine.ip("link delete port0")
    with stand_in(bare.path, outer_tap=(site.machine.path, "port0")) as machine:
        site.machine.ip(*address_commands("port0", GATEWAY))
        site.output(str(site.binary), "firewall", "-c", site.proxy.config, "--apply")
        assert site.inspect("--pid", machine)["failures"] == set()


@needs_tun
def test_a_tap_that_only_a_thread_holds(site):
    alone = f"libc.unshare(0x400); enter('{site.machine.path}'); hold_tap('tap9')"
    with stand_in(site.guest.path, thread=f"{alone}; enter('{site.guest.path}')") as machine:
        assert site.inspect("--pid", machine)["failures"] == {"unreadable"}


def test_a_held_macvtap_is_no_match(site, tmp_path):
    try:
        site.machine.ip("link add link uplink name side0 type macvtap")
    except subprocess.CalledProcessError:
        pytest.skip("the kernel has no macvtap")
    look = "mount -t sysfs sysfs /sys && cat /sys/class/macvtap/*/dev"
    number = site.output("unshare", "--mount", "sh", "-c", look)
    os.mknod(tmp_path / "node", stat.S_IFCHR | 0o600, os.makedev(*map(int, number.split(":"))))
    with stand_in(site.guest.path, file=str(tmp_path / "node")) as machine:
        report = site.inspect("--pid", machine)
    assert report["failures"] == {"unreadable"} and "macvtap" in report["text"]


def test_every_threads_namespace_counts(site):
    for host, failures in (
        (site.guest, set()),
        (site.machine, {"host_network"}),
        (site.neighbour, {"network_namespace"}),
    ):
        with stand_in(site.guest.path, thread=f"enter('{host.path}')") as pid:
            assert site.inspect("--pid", pid)["failures"] == failures


def test_a_link_out_is_not_excused_by_a_tunnels_name(site):
    site.machine.ip(f"link add side0 type veth peer name {tunnel_name()} netns {site.guest.path}")
    assert site.inspect("--pid", site.pid)["failures"] == {"interfaces"}


def test_a_container_with_no_network_matches(site):
    with stand_in(Host(f"bare{site.pid}").path) as pid:
        assert site.inspect("--pid", pid)["failures"] == set()


def rules_of(site):
    listing = json.loads(site.output("nft", "--json", "list", "table", "inet", site.table))
    return [entry["rule"] for entry in listing["nftables"] if "rule" in entry]


def test_a_deleted_firewall_rule(site):
    rule = next(rule for rule in rules_of(site) if {"drop": None} in rule["expr"])
    site.load(f"delete rule inet {site.table} {rule['chain']} handle {rule['handle']}")
    assert site.inspect("--pid", site.pid)["failures"] == {"firewall"}


def test_an_added_firewall_rule(site):
    site.load(f"insert rule inet {site.table} {rules_of(site)[0]['chain']} tcp dport 2222 accept")
    report = site.inspect("--pid", site.pid)
    assert report["failures"] == {"firewall"}
    assert "2222" in report["text"]


def test_an_unreadable_firewall(site):
    powerless = [require_program("setpriv"), "--bounding-set=-net_admin"]
    with site.machine.entered():
        assert site.inspect(before=powerless)["failures"] == {"firewall_unreadable"}


def test_a_policy_edited_and_not_loaded(site):
    site.proxy.write("build.toml", "version = 1\n")
    report = site.inspect("--pid", site.pid)
    assert report["failures"] == {"policy_not_loaded"}
    assert report["running"]["files"][0]["changed_sandboxes"] == ["build"]
    assert report["applied"]["sandboxes"][0]["allow"] != []
    site.proxy.reload()
    assert site.inspect("--pid", site.pid)["failures"] == set()


def test_a_failed_reload_and_a_needed_restart(start_proxy, binary):
    proxy = start_proxy(READ, listen=CONTROL)
    proxy.reload("[[allow")
    report = inspect(binary, "-c", proxy.config)
    assert (report["failures"], ids(report, "warn")) == ({"policy_unreadable"}, {"reload_failed"})
    proxy.reload(READ, limits={"workers": 1})
    report = inspect(binary, "-c", proxy.config)
    assert (report["failures"], report["applied"]["limits"]["workers"]) == ({"restart_needed"}, 2)


def test_relative_paths_start_from_the_proxys_folder(new_proxy, binary, tmp_path, monkeypatch):
    proxy = new_proxy(READ, listen=CONTROL)
    proxy.command = [binary, "serve", "-c", "egressd.toml", "--allow", "flag.example.com"]
    decoy = tmp_path / "egressd.toml"
    decoy.write_text("version = 1\n")
    monkeypatch.chdir(proxy.folder)
    with proxy:
        flags = ["--control", proxy.folder / "control.sock"]
        assert inspect(binary, *flags, cwd=tmp_path)["verdict"] == "match"
        assert inspect(binary, *flags, "-c", decoy)["failures"] == {"policy_not_loaded"}


def test_usage_reach_and_audit_but_no_secret(start_proxy, binary):
    policy = f"""{CREDENTIAL}
        [sandbox.build]
        policy = "build.toml"
        sources = "127.0.0.1"
        credentials = ["api"]
        budget = {{ requests = "10/h", bytes_out = "1MB/h", connections = 5 }}
        [sandbox.other]
        policy = "other.toml"
        token.env = "OTHER"
    """
    files = {"api.key": SECRET, "build.toml": f"version = 1\n{UPLOAD}", "other.toml": "version = 1"}
    proxy = start_proxy(policy, files=files, env={"OTHER": TOKEN}, listen=CONTROL)
    assert proxy.tunnel("api.example.com").request("POST", "/", body=b"x" * 500).status == 200
    for verdict in ("fail", "pass"):
        page = proxy.absolute("egressd.internal")
        assert page.request("POST", f"/audit/verdict/{verdict}", body=b"").status == 200

    report = inspect(binary, "-c", proxy.config)
    build, other = report["applied"]["sandboxes"]
    assert build["budgets"]["requests"]["used"] == 1
    assert 500 < build["budgets"]["bytes_out"]["used"] < 1000
    assert build["budgets"]["connections"]["used"] == build["connections"] > 0
    (reach,) = build["credentials"]
    assert (reach["hosts"], reach["rules"]) == (["api.example.com"], ["upload"])
    assert (build["audit"]["verdict"], build["audit"]["gravest_verdict"]) == ("pass", "fail")
    assert (other["credentials"], other["audit"]) == ([], None)
    assert (report["failures"], ids(report, "warn")) == (set(), {"takes_bodies", "audit"})
    assert SECRET not in str(report) and TOKEN not in str(report)

    assert len(inspect(binary, "other", "-c", proxy.config)["applied"]["sandboxes"]) == 1
    for flags, hint in ((["nobody"], "build, other"), (["--pid", 1], "name the sandbox")):
        result = egressd(binary, "inspect", "-c", proxy.config, *flags)
        assert result.returncode == 1 and hint in result.stderr
    proxy.write("api.key", SECRET[::-1])
    assert "files_touched" in ids(inspect(binary, "-c", proxy.config), "warn")


def test_a_credentials_state_and_a_failing_source(start_proxy, binary):
    policy = f"""
        [[allow]]
        host = "api.example.com"
        credential = "api"
        credential_headers = ["x-session"]
        credential_query = ["sid"]
        [credential.api]
        hosts = ["api.example.com"]
        from.exec = ["sh", "-c", "echo {SECRET}; test -e works"]
        per_sandbox = true
    """
    proxy = start_proxy(policy, listen=CONTROL)

    def look():
        report = inspect(binary, "-c", proxy.config)
        assert report["verdict"] == "match" and SECRET not in str(report)
        (sandbox,) = report["applied"]["sandboxes"]
        return report, sandbox["allow"][0], sandbox["credentials"][0]

    report, rule, credential = look()
    assert credential["per_sandbox"]
    assert credential["state"] == dict(valid_tokens=0, last_error=None)
    assert (rule["credential_headers"], rule["credential_query"]) == (["x-session"], ["sid"])
    assert all(word in report["text"] for word in ("x-session", "sid", "for each sandbox"))

    assert proxy.tunnel("api.example.com").get("/").status != 200
    report, _, credential = look()
    assert "status 1" in credential["state"]["last_error"]
    assert ids(report, "warn") == {"credential_failing"}

    proxy.write("works", "")
    eventually(lambda: proxy.tunnel("api.example.com").get("/").status == 200, "a token", 0.1)
    report, _, credential = look()
    assert credential["state"] == dict(valid_tokens=1, last_error=None)
    assert ids(report, "warn") == set()


def test_with_nothing_running(binary, tmp_path):
    config = tmp_path / "egressd.toml"
    listen = '[listen]\nproxy = "0.0.0.0:3128"\ncontrol = "none.sock"\n'
    wild = '[[allow]]\nhost = "*.cdn.example.com"\n'
    config.write_text(f'version = 1\nuse = ["pypi"]\n{UPLOAD}{wild}{CREDENTIAL}{listen}')
    report = inspect(binary, "-c", config)
    assert (report["verdict"], report["running"]) == ("not_checked", None)
    assert report["applied"]["sandboxes"][0]["credentials"][0]["state"] is None
    assert "pypi.org" in report["text"] and "nothing was checked live" in report["text"]
    assert ids(report, "warn") == {
        "not_checked_live", "open_proxy", "takes_bodies", "wildcard_host",
        "guest_credentials_passed",
    }
    assert inspect(binary, "-c", config, "--pid", os.getpid())["failures"] == {"unreadable"}


def test_a_thousand_sandboxes(start_proxy, binary):
    policy = "".join(
        f'[sandbox.s{n}]\npolicy = "all.toml"\nsources = "10.{n // 256}.{n % 256}.0/24"\n'
        for n in range(1000)
    )
    files = {"all.toml": 'version = 1\nuse = ["pypi"]\n[[allow]]\nhost = "docs.example.com"\n'}
    report = inspect(binary, "-c", start_proxy(policy, files=files, listen=CONTROL).config)
    assert (report["verdict"], len(report["applied"]["sandboxes"])) == ("match", 1000)
    assert "and 960 more" in report["text"] and report["text"].count("\n") < 100


@pytest.mark.parametrize("flags", [["--pid", "0"], ["--pid", "x"], ["a/b.toml"]], ids=str)
def test_usage_errors(binary, flags):
    assert egressd(binary, "inspect", *flags).returncode == 64
