"""The address plan. All of these exist only inside the suite's namespaces.

    guest ----------- this machine (egressd, pytest) ----------- internet (origins)

This machine does not forward, so the guest reaches an origin only through egressd.
"""

GUEST_V4, GUEST_V6 = "10.0.2.15", "fd00:2::15"
GATEWAY_V4, GATEWAY_V6 = "10.0.2.1", "fd00:2::1"
UPLINK_V4, UPLINK_V6 = "10.0.3.1", "fd00:3::1"
ROUTER_V4, ROUTER_V6 = "10.0.3.2", "fd00:3::2"

# egressd refuses the documentation ranges, so origins need addresses that look public.
ORIGIN_V4, ORIGIN_V6 = "93.184.216.10", "2606:2800:220::10"
SECOND_ORIGIN_V4 = "93.184.216.11"
WEB_V4, WEB_V6 = "93.184.216.20", "2606:2800:220::20"
# Nothing listens here unless a test says so: connections are refused.
VACANT_V4, VACANT_V6 = "93.184.216.30", "2606:2800:220::30"
OWN_PUBLIC_V4, OWN_PUBLIC_V6 = "93.184.216.40", "2606:2800:220::40"

PRIVATE_V4, PRIVATE_V6 = "10.0.0.1", "fd00:1::1"
SPECIAL_PURPOSE = [
    PRIVATE_V4, "172.16.0.1", "192.168.0.1", "100.64.0.1", "169.254.0.1", "192.0.2.1",
    "198.18.0.1", PRIVATE_V6, "2001:db8::1", "64:ff9b::a00:1", "2002:a00:1::",
]
METADATA = [
    "169.254.169.254", "169.254.170.2", "169.254.170.23", "100.100.100.200", "168.63.129.16",
    "fd00:ec2::254",
]
# Public, and one step outside a range that is not.
NEIGHBOURS = ["100.63.255.255", "100.128.0.0", "172.15.255.255", "172.32.0.0"]

# The recording origin listens on every address of these three lists.
ORIGIN = [ORIGIN_V4, ORIGIN_V6, SECOND_ORIGIN_V4] + NEIGHBOURS
NOT_PUBLIC = SPECIAL_PURPOSE + METADATA
THIS_MACHINE = ["127.0.0.2", "::1", OWN_PUBLIC_V4, OWN_PUBLIC_V6]

INTERNET = ORIGIN + NOT_PUBLIC + [WEB_V4, WEB_V6, VACANT_V4, VACANT_V6]


def join(host, port):
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def split(endpoint):
    host, _, port = endpoint.rpartition(":")
    return host.strip("[]"), int(port)
