"""Where a host listens, which address it hands out, and the servers that it names to its guests."""

import base64
import hmac
import ipaddress
import re
import socket
import time
from contextlib import suppress
from pathlib import Path

import ifaddr

from ...scene.errors import VisavisError
from .messages import IceServer, Servers
from .settings import USUAL_PORT, Hosting

TURN_LOGIN_S = 24 * 3600  # coturn checks it again whenever a relay is renewed
# Adapters' names on Linux and macOS, and their descriptions on Windows.
_VIRTUAL = re.compile("^(br-|bridge|lx[cd]|veth)|docker|podman|virbr|vmnet|vbox|virtual|vmware", re.IGNORECASE)
_TUNNEL = re.compile(
    r"^(u?tun|tap|wg|ppp|ipsec|zt)|vpn|tunnel|wintun|wireguard|tailscale|zerotier|nordlynx|anyconnect|pangp|fortinet",
    re.IGNORECASE,
)
_ELSEWHERE = "203.0.113.1", 9  # set aside for examples, so only a default route leads there


def is_loopback(address: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(address).is_loopback
    return address == "localhost"


def lan_address() -> str:
    """The IPv4 address that the default route leaves from, unless that is a VPN's. Nothing is sent."""
    routed, with_gateway = None, set()
    with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect(_ELSEWHERE)
        routed = probe.getsockname()[0]
    with suppress(OSError):  # on Linux a VPN can have any name, but it leaves the LAN's default route in this table
        routes = map(str.split, Path("/proc/net/route").read_text().splitlines())
        with_gateway = {route[0] for route in routes if route[1] == route[7] == "00000000" != route[2]}
    ranked = [
        (
            bool(_TUNNEL.search(adapter.nice_name) or (_VIRTUAL.search(adapter.nice_name) and each.ip != routed)),
            adapter.name not in with_gateway,
            each.ip != routed,
            not each.ip.startswith("192.168."),
            each.ip,
        )
        for adapter in ifaddr.get_adapters()
        for each in adapter.ips
        if isinstance(each.ip, str) and not each.ip.startswith(("127.", "169.254."))
    ]
    return min(ranked)[-1] if ranked else "127.0.0.1"


def listen(hosting: Hosting) -> socket.socket:
    """On every interface, unless the invite is to name this machine's loopback."""
    address, port = hosting.address or "", USUAL_PORT if hosting.port is None else hosting.port
    address = address if is_loopback(address) else ""
    both = not address and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in address else socket.AF_INET
    try:
        return socket.create_server((address, port), family=family, dualstack_ipv6=both)
    except OSError as error:
        if hosting.port is None:
            with suppress(OSError):
                return socket.create_server((address, 0), family=family, dualstack_ipv6=both)
        raise VisavisError(f"port {port}: cannot listen: {str(error.strerror).partition(' (')[0]}") from error


def ice_servers(hosting: Hosting, number: int) -> Servers:
    """With a shared secret, each guest gets a login that expires (draft-uberti-behave-turn-rest)."""
    servers = [IceServer(hosting.stun)] if hosting.stun else []
    if hosting.turn:
        if hosting.turn_secret:
            user = f"{int(time.time()) + TURN_LOGIN_S}:{number}"
            password = base64.b64encode(hmac.digest(hosting.turn_secret.encode(), user.encode(), "sha1")).decode()
        else:
            user, _, password = str(hosting.turn_login).partition(":")
        servers.append(IceServer(hosting.turn, user, password))
    return Servers(tuple(servers), local=is_loopback(hosting.address or "") and not (servers or hosting.sfu))
