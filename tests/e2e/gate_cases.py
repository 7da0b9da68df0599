"""The gate's cases. Nothing here depends on the HTTP version or on the way into the proxy."""

from dataclasses import dataclass, field

POLICY = """
[[allow]]
name = "open"
host = "open.example.com"

[[allow]]
name = "apex"
host = "example.com"

[[allow]]
name = "cleartext"
host = "plain.example.com"
scheme = "http"

[[allow]]
name = "other-port"
host = "port.example.com"
port = 8443

[[allow]]
name = "wildcard"
host = "*.wild.example.com"

[[allow]]
name = "literal"
host = "93.184.216.11"

[[allow]]
name = "public"
host = "api.example.com"
paths = ["/pub/**"]

[[allow]]
name = "upload"
host = "api.example.com"
methods = ["POST"]
paths = ["/upload"]
max_request_body = 1000

[[allow]]
name = "search"
host = "api.example.com"
paths = ["/search"]
query = { q = "cat*", page = ["1", "2"] }

[[allow]]
name = "regex"
host = "api.example.com"
path_regex = "/v[0-9]+/status"

[[allow]]
name = "issues"
host = "gitlab.example.com"
paths = ["/api/v4/projects/*/issues"]

[[allow]]
name = "slashes"
host = "slash.example.com"
paths = ["/api/v4/projects/*/issues"]
encoded_slash = true

[[allow]]
name = "small-first"
host = "wide.example.com"
methods = ["PUT"]
paths = ["/small"]
max_request_body = 10

[[allow]]
name = "wide"
host = "wide.example.com"
methods = "*"

[[deny]]
name = "no-admin"
host = "wide.example.com"
paths = ["/admin/**"]

[[deny]]
name = "no-debug"
host = "wide.example.com"
query = { debug = "*" }
"""


@dataclass
class Case:
    """A request that `rule` allows or, if there is a `reason`, one that is refused."""

    request: str
    rule: str | None = None
    reason: str | tuple[str, ...] | None = None
    headers: dict = field(default_factory=dict)
    body: bytes | None = None
    says: str = ""

    def __post_init__(self):
        self.method, url = self.request.split(" ")
        self.scheme, _, rest = url.partition("://")
        authority, _, target = rest.partition("/")
        self.target = "/" + target
        self.host, _, port = authority.partition(":")
        self.port = int(port or {"https": 443, "http": 80}[self.scheme])
        self.canonical_host = self.host.lower().rstrip(".")

    def __str__(self):
        return " ".join([self.request, *self.headers])


def refused(reason, *requests, **details):
    return [Case(request, reason=reason, **details) for request in requests]


# A status of 400 is the promise; which of its two reasons applies is not.
BAD_REQUEST = ("malformed_request", "ambiguous_path")

ALLOWED = [
    Case("GET https://open.example.com/", "open"),
    Case("HEAD https://open.example.com/", "open"),
    Case("GET https://OPEN.Example.com./Case", "open"),
    Case("GET https://open.example.com/@acme%2fwidget", "open"),
    Case("GET https://open.example.com/apt/./pool/a%2b%2b_1%7erc.deb", "open"),
    Case("GET https://open.example.com/dir//x%3Ay?sig=a%2Bb&q=[1]", "open"),
    Case("GET https://open.example.com/a+b|c;v=1/caf%C3%A9?", "open"),
    Case("GET https://example.com/", "apex"),
    Case("GET http://plain.example.com/", "cleartext"),
    Case("GET https://port.example.com:8443/", "other-port"),
    Case("GET https://one.wild.example.com/", "wildcard"),
    Case("GET https://api.example.com/pub", "public"),
    Case("GET https://api.example.com/%70ub/a/b", "public"),
    Case("POST https://api.example.com/upload", "upload", body=b"x" * 1000),
    Case("GET https://api.example.com/search?q=cats&page=1&page=2", "search"),
    Case("GET https://api.example.com/v2/status", "regex"),
    Case("GET https://gitlab.example.com/api/v4/projects/7/issues", "issues"),
    Case("GET https://slash.example.com/api/v4/projects/team%2Frepo/issues", "slashes"),
    Case("PROPFIND https://wide.example.com/administrator", "wide"),
    Case("POST https://wide.example.com/", "wide", headers={"X-HTTP-Method-Override": "PUT"}),
]

REFUSED = [
    *refused(
        "host_not_allowed",
        "GET https://marker.unlisted.example/",
        "GET http://marker.unlisted.example/",
        "GET https://x.example.com/",
        "GET https://notexample.com/",
        "GET https://example.com.unlisted.example/",
        "GET https://wild.example.com/",
        "GET https://one.two.wild.example.com/",
        "GET http://93.184.216.10/",
    ),
    *refused("port_not_allowed", "GET https://example.com:9999/", "GET https://port.example.com/"),
    *refused(
        "scheme_not_allowed",
        "GET http://open.example.com:443/",
        "GET https://plain.example.com:80/",
    ),
    *refused(
        "method_not_allowed",
        "DELETE https://open.example.com/",
        "get https://open.example.com/",
        "TRACE https://wide.example.com/",
        "GET https://open.example.com/?_method=DELETE",
    ),
    *[
        Case("GET https://open.example.com/", reason="method_not_allowed", headers={name: "DELETE"})
        for name in ("X-HTTP-Method-Override", "X-HTTP-Method", "X-Method-Override")
    ],
    *refused(
        "path_not_allowed",
        "GET https://api.example.com/public",
        "GET https://api.example.com/PUB/a",
        "GET https://api.example.com/v2/status/more",
        "GET https://gitlab.example.com/api/v4/projects//issues",
    ),
    *refused(
        "query_not_allowed",
        "GET https://api.example.com/search?q=dog",
        "GET https://api.example.com/search?q=cat&other=1",
        "GET https://api.example.com/search?q=cat&q=dog",
    ),
    *refused(
        "ambiguous_path",
        "GET https://gitlab.example.com/api/v4/projects/team%2Frepo/issues",
        says="encoded_slash",
    ),
    *refused(
        BAD_REQUEST,
        "GET https://api.example.com/pub/../admin",
        "GET https://api.example.com/pub/%2e%2e/admin",
        "GET https://api.example.com/pub/%252e%252e/admin",
        "GET https://api.example.com/pub/..;/admin",
        "GET https://api.example.com/pub/..%2fadmin",
        "GET https://api.example.com/pub/..%5cadmin",
        "GET https://api.example.com/pub/%c0%ae%c0%ae/admin",
        "GET https://open.example.com/a\\b",
        "GET https://open.example.com/a#b",
        "GET https://open.example.com/%zz",
        "GET https://open.example.com/a%00b",
        "GET https://open.example.com/caf\xe9",
    ),
    *refused(
        "denied_by_rule",
        "GET https://wide.example.com/admin",
        "GET https://WIDE.Example.com./admin/users",
        "GET https://wide.example.com/ADMIN/",
        "GET https://wide.example.com/%61dmin;x/users",
        "GET https://wide.example.com/./admin%2Fusers",
        rule="no-admin",
    ),
    *refused("denied_by_rule", "GET https://wide.example.com/?a=1&debug=on", rule="no-debug"),
    *refused("request_too_large", "POST https://api.example.com/upload", body=b"x" * 1001),
    *refused("body_not_allowed", "GET https://open.example.com/", body=b"x"),
    *refused("request_too_large", "PUT https://wide.example.com/small", body=b"x" * 11),
]
