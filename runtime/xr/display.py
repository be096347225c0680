"""The display of `--xr`: each frame goes from the headset's sensors, through the body and the tools, to both eyes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from time import perf_counter, sleep

import cv2
import numpy as np

from ...capture.xr.reading import XrReading
from ...render.avatars.avatar import BACKGROUND
from ...render.gl.canvas import Canvas
from ...render.gl.objects import Target, release_all
from ...render.room.model import ModelRenderer
from ...render.xr.signs import (
    MENU_PX,
    Sign,
    Signs,
    menu_picture,
    message_picture,
    name_picture,
    shadow_picture,
)
from ...render.xr.terrace import Mirror, Terrace, eye_camera, filling
from ...scene.camera import Camera
from ...scene.ink.stroke import BOARD, ROOM
from ...scene.pose import RigidPose, about_up, heading_rad
from ...scene.storage.recording import Person
from ..drawing.compositor import Compositor, Viewport
from ..drawing.seating import Placed, Placing
from ..ink.layer import InkLayer
from ..ink.page import Page
from ..ink.pen import Pen
from ..moment import Moment, Room
from ..options import Size
from ..session.loop import Display, Session
from ..text import say
from .loader import load_openxr
from .tools import SIDE_M, Tools, turned_to
from .wearer import PlaySpace, Wearer

TAG_FROM_EYES_M, TAG_M_PER_PX = np.array([0, 0.22, 0]), 0.0013
SHADOW_M, SHADOW_PX, NECK_M = 0.8, 32, np.array([0, -0.1, -0.1])
BODY_MIDDLE_M, BODY_RADIUS_M = np.array([0, -0.65, 0]), 1.2  # from the eyes
PLANTED = 3  # of those with no tracked body, the nearest keep their feet still, which is slow
FLAT = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])  # turns +Z upwards
MESSAGE_S, HINT_S, MESSAGE_M_PER_PX = 6.0, 15.0, 0.001
MESSAGE_AT_M = np.array([0, -0.5, 1.1])  # from the head, by its heading alone
HINT = "Turn a palm to your face for the menu.\nTrigger: draw. Grip: move ink. Stick: teleport."
_PALE, _ERASER = (0.9, 0.93, 1.0), (1.0, 0.72, 0.78)
IDLE_S = 1 / 60


@dataclass(frozen=True, slots=True)
class Ball:
    pose: RigidPose
    radii_m: tuple[float, float, float]
    tint: tuple[float, ...]


@dataclass(frozen=True, slots=True)
class WearerState:
    """The wearer's own part of a frame: their avatar, pointers and signs."""

    space: PlaySpace
    own: Placed
    head: RigidPose  # in the scene
    mirror: Mirror | None
    balls: Sequence[Ball] = ()
    signs: Sequence[Sign] = ()


@dataclass(frozen=True, slots=True)
class _EyeView:
    """One camera on the scene, and who is in its view."""

    camera: Camera
    others: list[int]
    own: Camera | None  # the same in the wearer's frame, if they are in view


class World:
    """Draws the VR scene for each eye and the mirror. With no `pen` it draws for a file."""

    def __init__(self, page: Page, pen: Pen | None, eyes: int) -> None:
        self.placed: list[Placed] = []
        self._compositor, self._placing, self._terrace = Compositor(InkLayer(page, pen)), Placing(), Terrace()
        self._avatars, self._shadows, self._signs = self._compositor.avatars, Signs(), Signs()
        self._canvases, self._model = [Canvas() for _ in range(eyes)], ModelRenderer()

    def place(self, room: Room, own: Placed, head: RigidPose) -> dict[Person, RigidPose]:
        """Pose everyone, once a frame, for a wearer whose head is at `head`. Returns the other heads' poses."""
        self.placed = placed = self._placing.standing(room)
        self._exhibit = room.exhibit
        resting = [index for index, each in enumerate(placed) if not each.presence.body]
        resting.sort(key=lambda index: math.dist(placed[index].frame.position, head.position))
        # The wearer comes twice: as they see themselves from inside, and in the mirror.
        self._avatars.pose([*placed, own, own], planted=resting[:PLANTED])
        self._stack = RigidPose(self._avatars.heads.rotation[:-2], self._avatars.heads.position[:-2])
        self._heads = {p.person: pose for p, pose in zip(placed, self._stack.unstacked(), strict=True) if p.person}
        return self._heads

    def draw(self, state: WearerState, cameras: Sequence[Camera]) -> list[Target]:
        self._stand_signs(state)
        inside, in_mirror = len(self.placed), len(self.placed) + 1
        for canvas, camera in zip(self._canvases, cameras, strict=True):
            self._compositor.canvas = canvas
            mirror, direct = state.mirror, self._eye_view(camera, camera, state)
            box = mirror.box(camera) if mirror else None
            wanted: dict[int, Camera | None] = {}
            if mirror and box:
                behind = mirror.reflected(camera)
                reflected = self._eye_view(behind, behind.cropped(*box), state, mirror)
                wanted = dict.fromkeys(reflected.others, behind) | {in_mirror: reflected.own}
            wanted |= dict.fromkeys(direct.others, camera) | {inside: direct.own}
            self._avatars.decode({index: each for index, each in wanted.items() if each}, headless=[inside])
            with canvas.drawing((camera.width, camera.height), not canvas.software, BACKGROUND):
                if mirror and box:
                    with self._terrace.reflecting(camera, mirror, box):
                        self._draw_from(reflected, state, True)
                self._draw_from(direct, state, False)
                self._signs.draw(camera)
        return [canvas.target for canvas in self._canvases]

    def close(self) -> None:
        release_all(self._compositor, self._terrace, self._shadows, self._signs, self._model, *self._canvases)

    def _stand_signs(self, state: WearerState) -> None:
        spots = np.vstack([self._stack.apply(NECK_M), state.head.apply(NECK_M)])
        spots[:, 1] = state.space.home.position[1] + 0.004
        size = SHADOW_M / SHADOW_PX
        self._shadows.stand([Sign(SHADOW_PX, shadow_picture, RigidPose(FLAT, spot), size) for spot in spots])
        poses = turned_to(self._stack.position + TAG_FROM_EYES_M, state.head.position).unstacked()
        tagged = zip(self.placed, poses, strict=True)
        tags = [Sign(each.tag, name_picture, pose, TAG_M_PER_PX) for each, pose in tagged if each.tag]
        self._signs.stand([*tags, *state.signs])

    def _eye_view(self, camera: Camera, part: Camera, state: WearerState, glass: Mirror | None = None) -> _EyeView:
        """Find who is visible in `part` of the camera's picture, and in front of any mirror `glass`."""
        clip, eyes = part.clip_matrix(), np.vstack([self._stack.position, state.head.position])
        planes = np.concatenate([clip[3] + clip[:2], clip[3] - clip[:2]])
        inside_m = ((eyes + BODY_MIDDLE_M) @ planes[:, :3].T + planes[:, 3]) / np.linalg.norm(planes[:, :3], axis=1)
        seen = inside_m.min(axis=1) > -BODY_RADIUS_M
        others = np.flatnonzero(seen[:-1] & (glass.faces(eyes[:-1]) if glass else True)).tolist()
        return _EyeView(
            camera, others, replace(camera, pose=state.space.viewing_self(camera.pose)) if seen[-1] else None
        )

    def _draw_from(self, eye_view: _EyeView, state: WearerState, in_mirror: bool) -> None:
        """Draw the scene through one camera. In the mirror the wearer has a head, and only heads have ink."""
        camera, terrace, own = eye_view.camera, self._terrace, state.own.person

        def scenery() -> None:
            if state.mirror and not in_mirror:
                terrace.draw_frame(camera, state.mirror)
            for ball in state.balls:
                terrace.draw_ball(camera, ball.pose, ball.radii_m, ball.tint)
            if exhibit := self._exhibit:
                self._model.draw(exhibit.character, camera.within(exhibit.pose))
            terrace.draw(camera, state.space.home.position)
            self._shadows.draw(camera)

        heads = {own: state.head, **self._heads} if in_mirror and own else self._heads
        viewport = Viewport((0, 0, camera.width, camera.height), camera, heads, () if in_mirror else (ROOM, BOARD))
        wearer = [([len(self.placed) + in_mirror], eye_view.own)] if eye_view.own else []
        self._compositor.draw(viewport, [(eye_view.others, camera), *wearer], scenery)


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
        private = self.tools.call and self.tools.call.choices  # no file gets the names of files and windows
        self._state = WearerState(space, own, head, mirror, self._balls(), [] if private else self._menu())
        self._cameras = [
            eye_camera(space.in_scene(eye.pose), eye.tangents, size)
            for eye, size in zip(reading.eyes, sizes, strict=True)
        ]
        with self._stats.timing("draw"):
            signs = [*self._menu(), *self._messages(head, now_s)]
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
        if menu := self.tools.call:  # what is being typed comes last, where a long sign is not cut
            lines = [*menu.lines(), *lines] if menu.draft is None else [*lines, *menu.lines()]
        if call:
            lines += filter(None, [self.room.note, call.sharing.caption * call.sharing.presenting])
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
