"""Where a host listens, which address it hands out, and the servers that it names to its guests."""

import base64
import hmac
import ipaddress
import socket
import time
from contextlib import suppress

import ifaddr

from ...scene.errors import VisavisError
from .messages import IceServer, Servers
from .settings import USUAL_PORT, Hosting

TURN_LOGIN_S = 24 * 3600  # coturn checks it again whenever a relay is renewed
_VIRTUAL = ("docker", "br-", "virbr", "vmnet", "vboxnet", "vethernet", "hyper-v", "virtualbox", "vmware", "lxc", "lxd")


def is_loopback(address: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(address).is_loopback
    return address == "localhost"


def lan_address() -> str:
    """The likeliest of this machine's IPv4 addresses, found without sending anything."""
    ranked = [
        (adapter.nice_name.lower().startswith(_VIRTUAL), not each.ip.startswith("192.168."), each.ip)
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
