"""Real nginx, serving files and, through fcgiwrap and git http-backend, three repositories."""

import base64
import contextlib
import hashlib
import json
import random
import socket
import subprocess

from . import addresses
from .programs import clean_environment, require_program
from .waiting import PATIENCE, eventually

FILES_HOST, GIT_HOST = "files.example.com", "git.example.com"
GITHUB_HOST, GITHUB_REPOSITORY = "github.com", "acme/app"
GIT_USER, GIT_PASSWORD = "builder", "dummy-git-password"
CONTENT = random.Random(1).randbytes(300_000)

CONFIGURATION = """
daemon off;
master_process off;
user root root;
pid nginx.pid;
events {{}}
http {{
  client_body_temp_path temp; fastcgi_temp_path temp; proxy_temp_path temp;
  scgi_temp_path temp; uwsgi_temp_path temp;
  client_max_body_size 0;
  log_format json escape=json '{{"method": "$request_method", "target": "$request_uri", '
    '"status": $status, "address": "$server_addr", "authorization": "$http_authorization"}}';
  access_log access.jsonl json;
  server {{
    listen {v4}:80; listen [{v6}]:80; listen {v4}:443 ssl; listen [{v6}]:443 ssl;
    ssl_certificate {certificate};
    ssl_certificate_key {certificate};
    root files;
    fastcgi_param SCRIPT_FILENAME {backend};
    fastcgi_param GIT_PROJECT_ROOT {folder}/repositories;
    fastcgi_param GIT_HTTP_EXPORT_ALL "";
    fastcgi_param PATH_INFO $uri;
    fastcgi_param QUERY_STRING $query_string;
    fastcgi_param REQUEST_METHOD $request_method;
    fastcgi_param CONTENT_TYPE $content_type;
    fastcgi_param CONTENT_LENGTH $content_length;
    fastcgi_param REMOTE_USER $remote_user;
    location /public.git/ {{ fastcgi_pass unix:{folder}/git.sock; }}
    location /{github}.git/ {{ fastcgi_pass unix:{folder}/git.sock; }}
    location /private.git/ {{
      auth_basic git;
      auth_basic_user_file {folder}/passwords;
      fastcgi_pass unix:{folder}/git.sock;
    }}
  }}
}}
"""


def accepts_connections(endpoint):
    with socket.socket() as probe:
        probe.settimeout(PATIENCE)
        return probe.connect_ex(endpoint) == 0


class WebServer:
    """/data.bin holds CONTENT, as it does in /public.git and in /private.git (Basic auth).

    So does GITHUB_REPOSITORY, which takes pushes from anyone.
    """

    def __init__(self, host, authority, folder):
        self._host, self._folder = host, folder
        self.files = folder / "files"
        self.files.mkdir()
        (self.files / "data.bin").write_bytes(CONTENT)
        self._make_repositories()
        self.set_login(GIT_USER, GIT_PASSWORD)
        configuration = CONFIGURATION.format(
            v4=addresses.WEB_V4,
            v6=addresses.WEB_V6,
            certificate=authority.issue([FILES_HOST, GIT_HOST, GITHUB_HOST]),
            github=GITHUB_REPOSITORY,
            backend=self.git("--exec-path") + "/git-http-backend",
            folder=folder,
        )
        (folder / "nginx.conf").write_text(configuration)

    def __enter__(self):
        with contextlib.ExitStack() as running:
            self._start(running, "fcgiwrap", "-s", f"unix:{self._folder}/git.sock")
            self._start(running, "nginx", "-p", self._folder, "-c", "nginx.conf", "-e", "stderr")
            eventually((self._folder / "git.sock").exists, "fcgiwrap's start")
            eventually(lambda: accepts_connections((addresses.WEB_V4, 443)), "nginx's start")
            self._running = running.pop_all()
        return self

    def __exit__(self, *_):
        self._running.close()

    def git(self, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        return subprocess.check_output(
            [require_program("git"), *identity, *arguments],
            cwd=self._folder,
            env=clean_environment(GIT_CONFIG_NOSYSTEM="1"),
            text=True,
        ).strip()

    def set_login(self, user, password):
        """The only one that /private.git takes from now on."""
        digest = base64.b64encode(hashlib.sha1(password.encode()).digest()).decode()
        (self._folder / "passwords").write_text(f"{user}:{{SHA}}{digest}\n")

    def forget_requests(self):
        (self._folder / "access.jsonl").write_text("")

    def requests(self):
        lines = (self._folder / "access.jsonl").read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines]

    def wait_for_request(self, **fields):
        def matching():
            return [request for request in self.requests() if fields.items() <= request.items()]

        return eventually(matching, lambda: f"{fields} at nginx, which saw {self.requests()}")[0]

    def _make_repositories(self):
        self.git("init", "--quiet", "--initial-branch=main", "work")
        (self._folder / "work" / "data.bin").write_bytes(CONTENT)
        self.git("-C", "work", "add", "data.bin")
        self.git("-C", "work", "commit", "--quiet", "--message=Add data")
        for name in ("public", "private", GITHUB_REPOSITORY):
            self.git("clone", "--quiet", "--bare", "work", f"repositories/{name}.git")
        self.git("-C", f"repositories/{GITHUB_REPOSITORY}.git", "config", "http.receivepack", "1")

    def _start(self, running, program, *arguments):
        command = [require_program(program), *arguments]
        with self._host.entered():
            process = subprocess.Popen(command, env=clean_environment(), stdin=subprocess.DEVNULL)
        running.callback(process.wait)
        running.callback(process.kill)
