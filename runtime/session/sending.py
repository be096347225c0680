"""Takes the newest moment to every output of `--send`."""

import ipaddress
import math
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from time import perf_counter

from ...capture.mocap.receiver import resolved
from ...capture.mocap.vmc import read_rig
from ...scene.errors import VisavisError
from ..inputs.mocap import LinkInput
from ..moment import Moment, Room, Seat
from ..options import TRANSPARENT, Address, Options, View, output_named, vmc_model_among
from ..outputs.mocap import DatagramWriter, LiveLinkWriter, MocapPose, MocapSubject, VmcWriter, VrchatWriter
from ..stats import Stats
from .performance import Performance


class Sending:
    """Sends frames to the `--send` outputs. It checks addresses when made, and opens nothing until `opened`.

    Trackers' messages describe the first person, who in a call is oneself. So does the camera, in a call.
    """

    def __init__(self, performance: Performance, options: Options, stats: Stats) -> None:
        self._performance, self._options, self._stats = performance, options, stats
        endpoints = list(dict.fromkeys(map(output_named, options.send)))
        self._cameras = [each.host for each in endpoints if each.kind == "camera"]
        model = vmc_model_among(options.vmc_model, performance.files)
        self._links = [(each.kind, self._address(each), _writer(each, model)) for each in endpoints if each.port]
        self._subject: MocapSubject | None = None
        self._film: Callable[[Moment, View], None] | None = None

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Open each `--send` output. The virtual camera draws in the window's context, which must be current."""
        with ExitStack() as opened:
            families = {family for _, (family, _), _ in self._links}
            self._sockets = {each: opened.enter_context(socket.socket(each, socket.SOCK_DGRAM)) for each in families}
            for each in self._sockets.values():
                each.setblocking(False)
            if self._cameras:
                self._film = self._filming(opened)
            yield

    def take(self, moment: Moment, view: View) -> None:
        if self._links and (seat := moment.room.first):
            self._send(seat)
        if self._film:
            self._film(moment, view)

    def _send(self, seat: Seat) -> None:
        assert seat.person
        if not (self._subject and self._subject.person is seat.person):
            self._subject = MocapSubject(seat.person)
        pose = None
        for kind, (family, address), writer in self._links:
            with self._stats.timing(kind), suppress(OSError):  # nobody listens yet, or the network is away for a while
                pose = pose or MocapPose(self._subject, seat.presence)
                for datagram in writer.datagrams(pose):
                    self._sockets[family].sendto(datagram, address)

    def _address(self, endpoint: Address) -> tuple[socket.AddressFamily, tuple]:
        family, address = resolved(endpoint.host, endpoint.port)
        source = self._performance.drive and self._performance.drive.input
        if isinstance(source, LinkInput) and source.listener.address[1] == endpoint.port:
            own, to = (ipaddress.ip_address(each[0]) for each in (source.listener.address, address))
            if own == to or (own.is_unspecified and to.is_loopback):
                raise VisavisError(f"send {endpoint.kind}: port {endpoint.port} is the source's own; give another")
        return family, address

    def _filming(self, opened: ExitStack) -> Callable[[Moment, View], None]:
        from ..drawing.stage import Stage
        from ..ink.layer import InkLayer
        from ..outputs.virtual_camera import FPS, USUAL_SIZE, virtual_camera

        options, due_s = self._options, -math.inf
        width, height = (side - side % 2 for side in options.size or USUAL_SIZE)  # drivers halve the colour planes
        cameras = [opened.enter_context(virtual_camera(device, (width, height)))[1] for device in self._cameras]
        in_call = bool(self._performance.call)  # whose ink is the others' too, and stays in it
        stage = Stage(None if in_call else InkLayer(self._performance.page), None, options.headless)
        opened.enter_context(closing(stage))

        def film(moment: Moment, view: View) -> None:
            nonlocal due_s
            if (now_s := perf_counter()) < due_s:
                return
            due_s = max(due_s + 1 / FPS, now_s + 0.5 / FPS)
            room = Room(moment.time_s, (moment.room.own,)) if moment.room.own else moment.room
            # A window's mirror is for the user; meeting apps mirror their own preview.
            view = options.view if in_call else replace(view, mirror=options.view.mirror)
            view = replace(view, background=None) if view.background == TRANSPARENT else view
            with self._stats.timing("camera_draw"):
                stage.draw(room, view, (width, height), stage.canvas.affords_smoothing)
            with self._stats.timing("camera_read"):
                picture = stage.read()
            with self._stats.timing("camera"):
                for send in cameras:
                    send(picture)

        return film


def _writer(endpoint: Address, model: Path | None) -> DatagramWriter:
    if endpoint.kind == "vmc":
        return VmcWriter(read_rig(model) if model else None)
    return VrchatWriter() if endpoint.kind == "vrchat" else LiveLinkWriter()
