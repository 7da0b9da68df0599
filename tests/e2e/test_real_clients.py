"""Real clients on the guest host, against real nginx and git, in each way they can be set up."""

import base64
import random
import sys

import pytest

from harness import addresses
from harness.programs import require_module
from harness.waiting import eventually
from harness.web_server import CONTENT, FILES_HOST, GIT_HOST, GIT_PASSWORD, GIT_USER

POLICY = f"""
[[allow]]
host = "{FILES_HOST}"
paths = ["/data.bin"]

[[allow]]
host = "{FILES_HOST}"
scheme = "http"

[[allow]]
host = "{GIT_HOST}"
methods = ["GET", "POST"]
paths = ["/public.git/info/refs", "/public.git/git-upload-pack"]

[[allow]]
host = "{GIT_HOST}"
methods = ["GET", "POST"]
paths = ["/private.git/**"]
credential = "git"

[credential.git]
hosts = ["{GIT_HOST}"]
from.env = "GIT_PASSWORD"
as.basic = "{GIT_USER}"
"""

URLLIB = "import sys, urllib.request as web; web.urlretrieve(sys.argv[1], 'out')"
REQUESTS = """
import pathlib, sys, requests
reply = requests.get(sys.argv[1])
reply.raise_for_status()
pathlib.Path('out').write_bytes(reply.content)
"""
# Each saves the URL that follows as `out`, and shows a refusal's reason.
DOWNLOADERS = {
    "curl": ["curl", "--silent", "--verbose", "--fail", "--output", "out"],
    "wget": ["wget", "--tries=1", "--output-document=out"],
    "urllib": [sys.executable, "-c", URLLIB],
    "requests": [sys.executable, "-c", REQUESTS],
}
FAMILIES = {
    "IPv4": (addresses.GATEWAY_V4, addresses.GUEST_V4, addresses.WEB_V4),
    "IPv6": (addresses.GATEWAY_V6, addresses.GUEST_V6, addresses.WEB_V6),
}


class Site:
    """A proxy, and a guest that uses it, with one address family on both sides."""

    def __init__(self, way, family, start_proxy, guest, resolver):
        gateway, self.guest_address, self.web_address = FAMILIES[family]
        resolver.answers = dict.fromkeys([FILES_HOST, GIT_HOST], [self.web_address])
        listen = {
            "proxy": addresses.join(gateway, 3128),
            "transparent": [addresses.join(gateway, port) for port in (443, 80)],
            "dns": addresses.join(gateway, 53),
        }
        self.proxy = start_proxy(POLICY, listen=listen, env={"GIT_PASSWORD": GIT_PASSWORD})
        (guest.use_dns if way == "dns" else guest.use_proxy_variables)(self.proxy)


@pytest.fixture(
    params=[(way, family) for way in ("variables", "dns") for family in FAMILIES], ids="-".join
)
def site(request, start_proxy, guest, resolver, web_server):
    web_server.forget_requests()
    return Site(*request.param, start_proxy, guest, resolver)


@pytest.mark.parametrize("client", DOWNLOADERS)
def test_download(site, guest, web_server, client):
    if client == "requests":
        require_module("requests")
    for scheme in ("https", "http"):
        guest.output(*DOWNLOADERS[client], f"{scheme}://{FILES_HOST}/data.bin")
        assert (guest.home / "out").read_bytes() == CONTENT
        (guest.home / "out").unlink()

    refused = guest.run(*DOWNLOADERS[client], f"https://{FILES_HOST}/other")
    assert refused.returncode != 0 and "path_not_allowed" in refused.stderr

    site.proxy.log.wait_for(verdict="deny", reason="path_not_allowed", path="/other")
    for scheme in ("https", "http"):
        record = site.proxy.log.wait_for(kind="http", verdict="allow", scheme=scheme, status=200)
        assert site.guest_address in record["client"]
    seen = [(request["target"], request["address"]) for request in web_server.requests()]
    assert seen == [("/data.bin", site.web_address)] * 2


def test_git_clone(site, guest, web_server):
    guest.output("git", "clone", f"https://{GIT_HOST}/public.git")
    assert (guest.home / "public" / "data.bin").read_bytes() == CONTENT
    web_server.wait_for_request(target="/public.git/git-upload-pack", status=200, authorization="")

    for folder, user in (("bare", ""), ("stand-in", f"{GIT_USER}:phantom_git@")):
        guest.output("git", "clone", f"https://{user}{GIT_HOST}/private.git", folder)
        assert (guest.home / folder / "data.bin").read_bytes() == CONTENT
    basic = "Basic " + base64.b64encode(f"{GIT_USER}:{GIT_PASSWORD}".encode()).decode()
    private = [request for request in web_server.requests() if "private" in request["target"]]
    assert {(request["status"], request["authorization"]) for request in private} == {(200, basic)}
    site.proxy.log.wait_for_all(2, path="/private.git/info/refs", credential="git", status=200)

    refused = guest.run("git", "clone", f"https://{GIT_HOST}/other.git")
    assert refused.returncode != 0 and "policy" in refused.stderr


@pytest.mark.parametrize("site", [("variables", "IPv4")], indirect=True, ids="-".join)
def test_git_push_large_enough_to_be_chunked(site, guest, web_server):
    guest.output("git", "clone", f"https://{GIT_HOST}/private.git", "work")
    (guest.home / "work" / "large.bin").write_bytes(random.Random(3).randbytes(3_000_000))
    git = ["git", "-C", "work", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    guest.output(*git, "add", "large.bin")
    guest.output(*git, "commit", "--message=Add a large file")
    guest.output(*git, "push", "origin", "HEAD:refs/heads/large")
    pushed = web_server.git("-C", "repositories/private.git", "rev-parse", "large")
    assert pushed == guest.output(*git, "rev-parse", "HEAD").strip()
    web_server.git("-C", "repositories/private.git", "branch", "-D", "large")


@pytest.mark.parametrize("site", [("dns", "IPv4")], indirect=True, ids="-".join)
def test_search_list_does_not_get_in_the_way(site, guest, resolver):
    guest.use_dns(site.proxy, "search corp.example\noptions ndots:5\n")
    guest.output(*DOWNLOADERS["curl"], f"https://{FILES_HOST}/data.bin")
    assert guest.run("curl", "https://marker.unlisted.example/").returncode == 6
    searched = {"kind": "dns", "verdict": "deny", "host": f"{FILES_HOST}.corp.example"}
    eventually(lambda: site.proxy.log.records(**searched), "the search list's query")
    assert resolver.names == {FILES_HOST}
