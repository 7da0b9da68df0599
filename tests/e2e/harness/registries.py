"""Package registries on the recording origin, each with one package that real tools install.

Each serve_ function scripts the origin and returns the (host, target) of what it serves.
"""

import base64
import gzip
import hashlib
import io
import json
import tarfile
import zipfile

PYPI_HOST, PYPI_FILES_HOST = "pypi.org", "files.pythonhosted.org"
PYPI_UPLOAD_HOST = "upload.pypi.org"
CRATES_INDEX_HOST, CRATES_FILES_HOST, CRATES_API_HOST = (
    "index.crates.io", "static.crates.io", "crates.io"
)
NPM_HOST, APT_HOST = "npm.example.com", "apt.example.com"
GREETING = "hello from the registry"


def serve(origin, host, path, body, content_type="application/octet-stream", status="200 OK"):
    @origin.on(path)
    def _(request):
        request.read_body()
        if request.header("Host") == host:
            request.reply(body, status, {"Content-Type": content_type})
        else:
            request.reply(b"", "404 Not Found")

    return host, path


def serve_json(origin, host, path, value):
    return serve(origin, host, path, json.dumps(value), "application/json")


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def tarball(files, owner=0):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", format=tarfile.GNU_FORMAT) as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.uid, member.gid = len(text), owner, owner
            archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


def wheel():
    files = {
        "greeting.py": f"TEXT = {GREETING!r}\n",
        "greeting-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
        "greeting-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "greeting-1.0.dist-info/RECORD": "",
    }
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return packed.getvalue()


def debian_package(control, files, owner):
    members = {
        "debian-binary": b"2.0\n",
        "control.tar.gz": tarball({"./control": control}),
        "data.tar.gz": tarball(files, owner),
    }
    archive = b"!<arch>\n"
    for name, data in members.items():
        header = f"{name:16}{0:<12}{0:<6}{0:<6}{100644:<8}{len(data):<10}`\n"
        archive += header.encode() + data + b"\n" * (len(data) % 2)
    return archive


def serve_pypi(origin):
    """The package `greeting`, whose TEXT is GREETING."""
    name, content = "greeting-1.0-py3-none-any.whl", wheel()
    path = f"/packages/ab/cd/{sha256(content)[4:]}/{name}"
    link = f'<a href="https://{PYPI_FILES_HOST}{path}#sha256={sha256(content)}">{name}</a>'
    serve(origin, PYPI_HOST, "/simple/greeting/", f"<!DOCTYPE html>{link}", "text/html")
    return serve(origin, PYPI_FILES_HOST, path, content)


def serve_npm(origin):
    """The package `@acme/greeting`, which exports GREETING."""
    manifest = {"name": "@acme/greeting", "version": "1.0.0"}
    content = tarball({
        "package/package.json": json.dumps(manifest),
        "package/index.js": f"module.exports = {GREETING!r};\n",
    })
    path = "/@acme/greeting/-/greeting-1.0.0.tgz"
    integrity = "sha512-" + base64.b64encode(hashlib.sha512(content).digest()).decode()
    version = manifest | {"dist": {"tarball": f"https://{NPM_HOST}{path}", "integrity": integrity}}
    versions = {"dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    serve_json(origin, NPM_HOST, "/@acme%2fgreeting", {"name": manifest["name"]} | versions)
    serve_json(origin, NPM_HOST, "/-/npm/v1/security/advisories/bulk", {})
    serve_json(origin, NPM_HOST, "/@acme%2fapp", {})
    return serve(origin, NPM_HOST, path, content)


def serve_apt(origin, owner):
    """In /debian, suite `stable`: the package `greeting`, with GREETING in /greeting.txt."""
    control = (
        "Package: greeting\nVersion: 1.0+b1~test\nArchitecture: all\n"
        "Maintainer: Test <test@example.com>\nDescription: a greeting\n"
    )
    content = debian_package(control, {"./greeting.txt": GREETING}, owner)
    name = "pool/main/g/greeting/greeting_1.0+b1~test_all.deb"
    stanza = f"{control}Filename: {name}\nSize: {len(content)}\nSHA256: {sha256(content)}\n"
    plain = stanza.encode()
    indexes = {"main/binary-all/Packages": plain}
    indexes["main/binary-all/Packages.gz"] = gzip.compress(plain)
    release = (
        "Suite: stable\nComponents: main\nArchitectures: all\n"
        "Date: Sat, 01 Jan 2000 00:00:00 UTC\nSHA256:\n"
    )
    release += "".join(f" {sha256(data)} {len(data)} {path}\n" for path, data in indexes.items())
    for path, data in (indexes | {"Release": release}).items():
        serve(origin, APT_HOST, f"/debian/dists/stable/{path}", data)
    for signed in ("InRelease", "Release.gpg"):
        serve(origin, APT_HOST, f"/debian/dists/stable/{signed}", b"", status="404 Not Found")
    as_apt_asks = name.replace("+", "%2b").replace("~", "%7e")
    return serve(origin, APT_HOST, f"/debian/{as_apt_asks}", content)


def serve_crates(origin):
    """A sparse index with the crate `greeting`, whose TEXT is GREETING."""
    content = tarball({
        "greeting-1.0.0/Cargo.toml": '[package]\nname = "greeting"\nversion = "1.0.0"\n',
        "greeting-1.0.0/src/lib.rs": f'pub const TEXT: &str = "{GREETING}";\n',
    })
    places = {"dl": f"https://{CRATES_FILES_HOST}/crates", "api": f"https://{CRATES_API_HOST}"}
    entry = {"name": "greeting", "vers": "1.0.0", "deps": [], "features": {}}
    serve_json(origin, CRATES_INDEX_HOST, "/config.json", places)
    serve_json(origin, CRATES_INDEX_HOST, "/gr/ee/greeting", entry | {"cksum": sha256(content)})
    serve(origin, CRATES_INDEX_HOST, "/3/a/app", b"", status="404 Not Found")

    @origin.on("/api/v1/crates/new")
    def _(request):
        request.read_body()
        listed = entry | {"name": "app", "cksum": sha256(request.body)}
        serve_json(origin, CRATES_INDEX_HOST, "/3/a/app", listed)  # cargo waits for this.
        request.reply(b"{}")

    return serve(origin, CRATES_FILES_HOST, "/crates/greeting/1.0.0/download", content)
