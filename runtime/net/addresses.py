"""Where a host listens, which address it hands out, and asking a home router by UPnP to forward its ports."""

import base64
import hmac
import html
import ipaddress
import re
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import ifaddr

from ...scene.errors import VisavisError
from .invite import USUAL_PORT, Hosting
from .messages import IceServer, Servers

TURN_LOGIN_S = 24 * 3600  # coturn checks it again whenever a relay is renewed
# Adapters' names on Linux and macOS, and their descriptions on Windows.
_VIRTUAL = re.compile("^(br-|bridge|lx[cd]|veth)|docker|podman|virbr|vmnet|vbox|virtual|vmware", re.IGNORECASE)
_TUNNEL = re.compile(
    r"^(u?tun|tap|wg|ppp|ipsec|zt)|vpn|tunnel|wintun|wireguard|tailscale|zerotier|nordlynx|anyconnect|pangp|fortinet",
    re.IGNORECASE,
)
_ELSEWHERE = "203.0.113.1", 9  # set aside for examples, so only a default route leads there
LEASE_S = 3600  # so that a crash leaves nothing open for good
SEARCH_S, TIMEOUT_S, MAX_REPLY_BYTES = 2.0, 3.0, 1 << 18
_SSDP = "239.255.255.250", 1900
_ONLY_PERMANENT_LEASES = "725"
_FAILURES = OSError, HTTPException, ValueError, LookupError
_SERVER = "see docs/calls.md for a host on a server"
_CARRIER_GRADE = ipaddress.ip_network("100.64.0.0/10")
_INNER = [_CARRIER_GRADE, *map(ipaddress.ip_network, ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"))]


def is_loopback(address: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(address).is_loopback
    return address == "localhost"


def who_can_join(address: str) -> str:
    """For a host who is about to send a link that names this address, perhaps to someone far away."""
    if is_loopback(address):
        return "The link works only on this machine."
    with suppress(ValueError):
        if any(ipaddress.ip_address(address) in network for network in _INNER):
            return "The link works only on this network; for guests beyond it, host through a tunnel."
    return "Whoever has the link can join."


def is_own(address: str) -> bool:
    """Whether this machine has this IPv4 address. Nothing is sent."""
    with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind((address, 0))
        return True
    return False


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
    """Open the host's socket: on loopback if the invite names that, and else on every interface."""
    address, port = hosting.address or "", USUAL_PORT if hosting.port is None else hosting.port
    address = address if is_loopback(address) else ""
    both = not address and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in address else socket.AF_INET
    try:
        return socket.create_server((address, port), family=family, dualstack_ipv6=both)
    except OSError as error:
        if hosting.port is None and not hosting.public_url:  # a proxy would still lead to the usual one
            with suppress(OSError):
                return socket.create_server((address, 0), family=family, dualstack_ipv6=both)
        raise VisavisError(f"port {port}: cannot listen: {str(error.strerror).partition(' (')[0]}") from error


def ice_servers(hosting: Hosting, number: int, forwarder: int = 0, forwarder_at: str = "") -> Servers:
    """The STUN and TURN servers for a guest, with a TURN login that expires (draft-uberti-behave-turn-rest)."""
    servers = [IceServer(hosting.stun)] if hosting.stun else []
    if hosting.turn:
        if hosting.turn_secret:
            user = f"{int(time.time()) + TURN_LOGIN_S}:{number}"
            password = base64.b64encode(hmac.digest(hosting.turn_secret.encode(), user.encode(), "sha1")).decode()
        else:
            user, _, password = str(hosting.turn_login).partition(":")
        servers.append(IceServer(hosting.turn, user, password))
    alone = is_alone(hosting)
    direct = not hosting.sfu and (hosting.direct or (alone and bool(servers) and not hosting.turn))
    return Servers(tuple(servers), alone and not (servers or hosting.sfu), forwarder, direct, forwarder_at)


def needs_forwarder(hosting: Hosting) -> bool:
    """Whether guests on other machines have nothing else that would hide their addresses from each other."""
    return not (hosting.turn or hosting.sfu or hosting.direct or is_alone(hosting))


def is_alone(hosting: Hosting) -> bool:
    """Whether only this machine can join."""
    return is_loopback(hosting.address or "") and not hosting.proxied


def _search(inner_address: str) -> Iterator[str]:
    """Find UPnP gateways by SSDP, and yield each one's description URL. A device may name only itself."""
    with socket.socket(type=socket.SOCK_DGRAM) as search:
        search.bind((inner_address, 0))
        search.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton(inner_address))
        for version in (1, 2, 1):  # twice, since Wi-Fi loses multicast packets
            kind = f"urn:schemas-upnp-org:device:InternetGatewayDevice:{version}"
            headers = f'HOST: {_SSDP[0]}:{_SSDP[1]}\r\nST: {kind}\r\nMAN: "ssdp:discover"\r\nMX: 1\r\n'
            search.sendto(f"M-SEARCH * HTTP/1.1\r\n{headers}\r\n".encode(), _SSDP)
        seen, end_s = set(), time.monotonic() + SEARCH_S
        while (left_s := end_s - time.monotonic()) > 0:
            search.settimeout(left_s)
            answer, (sender, _) = search.recvfrom(4096)
            named = re.search(rf"(?im)^location: *(http://{re.escape(sender)}[:/]\S*)", answer.decode("latin-1"))
            if named and named[1] not in seen and urlsplit(named[1]).hostname == sender:
                seen.add(named[1])
                yield named[1]


def _request(url: str, body: str | None = None, **headers: str) -> str:
    """Make an HTTP request to the router, with no proxy or redirection, and return the body whatever the status."""
    parts = urlsplit(url)
    with closing(HTTPConnection(parts.netloc, timeout=TIMEOUT_S)) as connection:
        path = parts._replace(scheme="", netloc="").geturl()
        connection.request("POST" if body else "GET", path, body, headers)
        return connection.getresponse().read(MAX_REPLY_BYTES).decode(errors="replace")


def _values(xml: str) -> dict[str, str]:
    """The text after each opening tag, by tag name. Routers write XML that a real parser would refuse."""
    return {tag: html.unescape(text.strip()) for tag, text in re.findall(r"<(?:\w+:)?(\w+)\b[^<>]*>([^<]*)", xml)}


def _services(location: str) -> Iterator[tuple[str, str]]:
    """The type and the control URL of each service there that forwards ports."""
    description = _request(location)
    base = _values(description).get("URLBase") or location
    for service in map(_values, description.split("</service>")):
        kind, url = service.get("serviceType", ""), urljoin(base, service.get("controlURL", ""))
        if re.search(":WAN(IP|PPP)Connection:", kind) and urlsplit(url).hostname == urlsplit(location).hostname:
            yield kind, url


def _ask(service: tuple[str, str], action: str, **arguments: object) -> dict[str, str]:
    """Make a SOAP call to the router, and return the answer's values. A refusal holds `errorCode`."""
    kind, url = service
    soap = "http://schemas.xmlsoap.org/soap"
    given = "".join(f"<New{name}>{value}</New{name}>" for name, value in arguments.items())
    body = (
        f'<?xml version="1.0"?><s:Envelope xmlns:s="{soap}/envelope/" s:encodingStyle="{soap}/encoding/">'
        f'<s:Body><u:{action} xmlns:u="{kind}">{given}</u:{action}></s:Body></s:Envelope>'
    )
    headers = {"Content-Type": 'text/xml; charset="utf-8"', "SOAPAction": f'"{kind}#{action}"'}
    return _values(_request(url, body, **headers))


def _find_service(inner_address: str) -> tuple[tuple[str, str], ipaddress.IPv4Address]:
    """The first port-forwarding service that is connected, and the router's public address."""
    with suppress(*_FAILURES):
        for location in _search(inner_address):
            with suppress(*_FAILURES):
                for service in _services(location):
                    with suppress(*_FAILURES):
                        outer = ipaddress.IPv4Address(_ask(service, "GetExternalIPAddress")["NewExternalIPAddress"])
                        if not outer.is_unspecified:
                            return service, outer
    raise VisavisError(f"--map-port: no router with a public address answered\nTurn UPnP on in it, or {_SERVER}.")


class Router:
    """Forwards ports on the home router by UPnP. Its methods block until the router answers."""

    def __init__(self) -> None:
        self.inner_address = lan_address()
        self._service, outer = _find_service(self.inner_address)
        self.outer_address, self._lease_s = str(outer), LEASE_S
        if any(outer in network for network in _INNER):
            raise VisavisError(f"--map-port: the router is itself behind another, at {outer}\nUse a host on a server.")
        self._forwarded: dict[tuple[int, str], int] = {}
        self._lock, self._closed = threading.Lock(), threading.Event()
        threading.Thread(target=self._renew, name="router", daemon=True).start()

    def forward(self, port: int, protocol: str) -> int:
        """The router's port that now leads to `port` here. `protocol` is "TCP" or "UDP"."""
        with self._lock:
            for outer in (port, *range(20000 + port % 20000, 60000, 9973)):  # another machine may hold the first
                if not self._closed.is_set() and self._add(outer, port, protocol):
                    self._forwarded[port, protocol] = outer
                    return outer
        advice = f"Let this machine map ports in the router's UPnP settings, or {_SERVER}."
        raise VisavisError(f"--map-port: the router refuses to forward port {port}\n{advice}")

    def release(self, port: int, protocol: str) -> None:
        with self._lock, suppress(*_FAILURES):
            outer = self._forwarded.pop((port, protocol))
            _ask(self._service, "DeletePortMapping", RemoteHost="", ExternalPort=outer, Protocol=protocol)

    def move(self, inner_address: str) -> None:
        """Lead the same ports to this machine's new address."""
        with self._lock:
            self.inner_address = inner_address
            for (port, protocol), outer in self._forwarded.items():
                with suppress(*_FAILURES):  # or the router takes it for another machine's
                    _ask(self._service, "DeletePortMapping", RemoteHost="", ExternalPort=outer, Protocol=protocol)
                self._add(outer, port, protocol)

    def close(self) -> None:
        self._closed.set()
        for port, protocol in list(self._forwarded):
            self.release(port, protocol)

    def _add(self, outer: int, port: int, protocol: str) -> bool:
        mapping = {"RemoteHost": "", "ExternalPort": outer, "Protocol": protocol, "InternalPort": port}
        mapping |= {"InternalClient": self.inner_address, "Enabled": 1, "PortMappingDescription": "Visavis"}
        with suppress(*_FAILURES):
            answer = _ask(self._service, "AddPortMapping", **mapping, LeaseDuration=self._lease_s)
            if self._lease_s and answer.get("errorCode") == _ONLY_PERMANENT_LEASES:
                self._lease_s = 0
                return self._add(outer, port, protocol)
            return "AddPortMappingResponse" in answer
        return False

    def _renew(self) -> None:
        while not self._closed.wait(LEASE_S / 3):
            with self._lock:
                for (port, protocol), outer in self._forwarded.items():
                    self._add(outer, port, protocol)
