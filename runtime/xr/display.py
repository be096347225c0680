"""The display of `--xr`: each frame goes from the headset's sensors, through the body and the tools, to both eyes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from time import perf_counter, sleep

import cv2
import numpy as np

from ...capture.xr.reading import XrReading
from ...render.gl.objects import Target
from ...render.xr.signs import MENU_PX, Sign, menu_picture, message_picture
from ...render.xr.terrace import Mirror, eye_camera, filling
from ...scene.pose import RigidPose, about_up, heading_rad
from ..drawing.seating import Placed
from ..moment import Moment, Room
from ..options import Size
from ..session.loop import Display, Session
from ..text import say
from .loader import load_openxr
from .tools import SIDE_M, Tools, turned_to
from .wearer import PlaySpace, Wearer
from .world import Ball, WearerState, World

MESSAGE_S, HINT_S, MESSAGE_M_PER_PX = 6.0, 15.0, 0.001
MESSAGE_AT_M = np.array([0, -0.5, 1.1])  # from the head, by its heading alone
HINT = "Turn a palm to your face for the menu.\nTrigger: draw. Grip: move ink. Stick: teleport."
_PALE, _ERASER = (0.9, 0.93, 1.0), (1.0, 0.72, 0.78)
IDLE_S = 1 / 60


def _round_home(home: RigidPose, left_deg: float, distance_m: float, height_m: float = 0.0) -> RigidPose:
    """A pose at an angle to the left of straight ahead, turned to face the wearer's starting place."""
    turn = about_up(math.radians(left_deg))
    return home @ RigidPose(turn @ about_up(math.pi), turn @ (0, height_m, distance_m))


class XrFrame:
    def __init__(self, session: Session) -> None:
        self._session, self._stats, self.wearer = session, session.stats, Wearer(session.drive)
        self.tools = Tools(session, lambda: self.wearer.recentre())
        self.pictures: list[Target] = []  # the last
        self.room = Room(0, ())
        self._world = World(session.page, session.pen, eyes=2)
        self._file_world: World | None = None
        self._written: np.ndarray | None = None
        self.space: PlaySpace | None = None  # None until a frame is painted, and again after `rest`
        self._message, self._message_s, self._hint_ends_s = "", -math.inf, math.inf
        self._message_pose = RigidPose.identity()

    def paint(self, reading: XrReading, sizes: Sequence[Size], now_s: float) -> list[Target]:
        session, self._written = self._session, None
        self.room = room = session.room_at(now_s)
        if not self.wearer.wears(session.drive):
            self.wearer = Wearer(session.drive)
        wearer = self.wearer
        with self._stats.timing("body"):
            space = wearer.follow(reading, room)
        if space is not self.space:
            self.tools.let_go()
            self.space, nobody = space, not (room.first or wearer.alone(room))
            self._mirror = Mirror(
                _round_home(space.home, 0, 1.0) if wearer.alone(room) else _round_home(space.home, 75, 1.4)
            )
            session.page.board.pose = _round_home(space.home, 0 if nobody else -70, 1.0, 1.4)
        with self._stats.timing("pose"):
            own = Placed.as_sent(wearer.person, wearer.presence)
            heads = self._world.place(wearer.others(room), own, space.in_scene(reading.head))
        session.pen.people = {p.person: (heads[p.person], p.presence.face) for p in self._world.placed if p.person}
        self.tools.step(reading, space, now_s)
        head, mirror = space.in_scene(reading.head), self._mirror if self.tools.mirror_shown else None
        self._state = WearerState(space, own, head, mirror, self._balls(), self._menu())
        self._cameras = [
            eye_camera(space.in_scene(eye.pose), eye.tangents, size)
            for eye, size in zip(reading.eyes, sizes, strict=True)
        ]
        with self._stats.timing("draw"):
            signs = [*self._state.signs, *self._messages(head, now_s)]
            self.pictures = self._world.draw(replace(self._state, signs=signs), self._cameras)
        return self.pictures

    def picture(self, room: Room, size: Size) -> np.ndarray:
        """The left eye's last view of `room` as RGB, for a file. Messages are left out, since they name people."""
        if self._written is None:  # or a file that has fallen behind would hold the headset back further
            self._file_world = world = self._file_world or World(self._session.page, None, eyes=1)
            world.place(self.wearer.others(room), self._state.own, self._state.head)
            (target,) = world.draw(self._state, [filling(self._cameras[0], size)])
            self._written = cv2.cvtColor(target.read(), cv2.COLOR_RGBA2RGB)
        return self._written

    def rest(self) -> None:
        """Release the pen and the avatar while the headset is off or gone."""
        self.pictures, self.space = [], None
        self.tools.let_go()
        self.wearer.rest()

    def close(self) -> None:
        self.rest()
        for world in filter(None, (self._world, self._file_world)):
            world.close()

    def _balls(self) -> list[Ball]:
        tools, pen = self.tools, self._session.pen
        tint, radius_m = (_ERASER, 0.015) if pen.tool == "eraser" else (tuple(c / 255 for c in pen.colour[:3]), 0.005)
        balls = [Ball(aim, (radius_m,) * 3, tint) for aim in tools.aims if aim]
        if tools.dot is not None:
            balls.append(Ball(RigidPose(np.eye(3), tools.dot), (0.003,) * 3, _PALE))
        if tools.arc is not None:
            balls += [Ball(RigidPose(np.eye(3), point), (0.01,) * 3, _PALE) for point in tools.arc[1:-1]]
            balls.append(Ball(RigidPose(np.eye(3), tools.arc[-1]), (0.2, 0.01, 0.2), _PALE))
        return balls

    def _menu(self) -> list[Sign]:
        menu = self.tools.menu
        return [Sign(menu[1], menu_picture, menu[0], SIDE_M / MENU_PX)] if menu else []

    def _messages(self, head: RigidPose, now_s: float) -> list[Sign]:
        """Signs for the messages. They hang below the line of sight, and move only when out of view."""
        session, call = self._session, self._session.call
        if session.message:
            self._message, self._message_s, session.message = session.message, now_s, ""
        self._hint_ends_s = min(self._hint_ends_s, now_s + (0 if self.tools.menu else HINT_S))
        lines = [self._message] * (now_s - self._message_s < MESSAGE_S) + [HINT] * (now_s < self._hint_ends_s)
        if call and (left_s := call.consent.left_s(now_s)):
            lines.append(f'The call is being recorded. You will be included in {left_s:.0f} s, unless you "Stay out".')
        ahead = head.position + about_up(heading_rad(head.rotation)) @ MESSAGE_AT_M
        if not lines or np.linalg.norm(ahead - self._message_pose.position) > 0.6:
            self._message_pose = turned_to(ahead, head.position)
        return [Sign("\n".join(lines), message_picture, self._message_pose, MESSAGE_M_PER_PX, True)] if lines else []


class XrDisplay(Display):
    way_back = ""  # how the user can return to VR once the runtime has closed it

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        load_openxr()
        from .session import XrConnection

        self._xr_frame, self._drew = XrFrame(session), False
        self._link = XrConnection(self._tell, session.call is None, self.way_back)  # a call is worth having without VR
        self._reading: XrReading | None = None

    def wait(self) -> None:
        self._reading = self._link.begin_frame()
        if not self._link.worn:
            self._wait_unworn()

    def submit(self, now_s: float) -> None:
        link, xr_frame, self._drew = self._link, self._xr_frame, self._reading is not None
        if self._reading and (session := link.session):
            if session.moved:
                session.moved = False
                xr_frame.wearer.recentre()
            link.end_frame(xr_frame.paint(self._reading, session.sizes, now_s), xr_frame.tools.clicked)
        elif link.worn:
            xr_frame.tools.let_go()
        if not link.worn and xr_frame.space:  # only once, as the pen is the mouse's from then on
            xr_frame.rest()
        self._session.outputs.eye = xr_frame.picture if xr_frame.pictures else None

    def show(self, moments: Sequence[Moment], now_s: float) -> None:
        session, options = self._session, self._session.options
        if not self._drew:
            return super().show(moments, now_s)
        session.stats.drawn_frames += not (options.headless and options.out)  # or the outputs have counted it
        session.performance.attend(True)
        session.performance.shown(self._xr_frame.room, perf_counter())

    def close(self) -> None:
        self._xr_frame.close()
        self._link.close()

    def _wait_unworn(self) -> None:
        self._session.performance.attend(False)
        if not (self._link.session and self._link.session.running):
            sleep(IDLE_S)

    def _tell(self, message: str) -> None:
        self._session.message = message
        say(message)
