"""A home router's UPnP service: just enough to be found, and to forward ports with nftables.

Its arguments are the outer address, and "permanent" for a router that gives no timed lease.
"""

import re
import signal
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

INNER, PORT, GROUP = "192.168.1.1", 5000, "239.255.255.250"
SERVICE = "urn:schemas-upnp-org:service:WANIPConnection:1"
DESCRIPTION = f"""<root><device><serviceList>
<service><serviceType>urn:schemas-upnp-org:service:WANCommonInterfaceConfig:1</serviceType>
<controlURL>/common</controlURL></service>
<service><serviceType>{SERVICE}</serviceType><controlURL>/control</controlURL></service>
</serviceList></device></root>"""
ONLY_PERMANENT = """<s:Fault><detail><UPnPError xmlns="urn:schemas-upnp-org:control-1-0">
<errorCode>725</errorCode></UPnPError></detail></s:Fault>"""
forwarded: dict[tuple[str, str], str] = {}


class Control(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self._send(DESCRIPTION, 200)

    def do_POST(self) -> None:
        action = self.headers["SOAPAction"].strip('"').partition("#")[2]
        given = dict(re.findall(r"<New(\w+)>([^<]*)<", self.rfile.read(int(self.headers["Content-Length"])).decode()))
        if action == "AddPortMapping" and "permanent" in sys.argv and int(given["LeaseDuration"]):
            return self._reply(ONLY_PERMANENT, 500)
        if action == "AddPortMapping":
            forwarded[given["Protocol"], given["ExternalPort"]] = f"{given['InternalClient']}:{given['InternalPort']}"
        elif action == "DeletePortMapping":
            del forwarded[given["Protocol"], given["ExternalPort"]]
        rules = (
            f"add rule ip home mapped iifname eth0 {kind.lower()} dport {port} dnat to {inner}"
            for (kind, port), inner in forwarded.items()
        )
        subprocess.run(
            ["nft", "-f", "-"], input="\n".join(["flush chain ip home mapped", *rules]), text=True, check=True
        )
        facts = {
            "GetStatusInfo": ("ConnectionStatus", "Connected"),
            "GetExternalIPAddress": ("ExternalIPAddress", sys.argv[1]),
        }
        body = "<New{0}>{1}</New{0}>".format(*facts[action]) if action in facts else ""
        self._reply(f'<u:{action}Response xmlns:u="{SERVICE}">{body}</u:{action}Response>', 200)

    def _reply(self, body: str, status: int) -> None:
        namespace = "http://schemas.xmlsoap.org/soap/envelope/"
        self._send(f'<s:Envelope xmlns:s="{namespace}"><s:Body>{body}</s:Body></s:Envelope>', status)

    def _send(self, text: str, status: int) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())


def main() -> None:
    signal.alarm(600)
    threading.Thread(target=HTTPServer((INNER, PORT), Control).serve_forever, daemon=True).start()
    with socket.socket(type=socket.SOCK_DGRAM) as search:
        search.bind((GROUP, 1900))
        search.setsockopt(
            socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, socket.inet_aton(GROUP) + socket.inet_aton(INNER)
        )
        print("Ready", flush=True)
        while True:
            _, asker = search.recvfrom(2048)
            kind = "urn:schemas-upnp-org:device:InternetGatewayDevice:1"
            search.sendto(f"HTTP/1.1 200 OK\r\nST: {kind}\r\nLOCATION: http://{INNER}:{PORT}/\r\n\r\n".encode(), asker)


if __name__ == "__main__":
    main()
