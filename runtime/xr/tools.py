"""What the wearer's hands do: draw, move ink, press the wrist menu, teleport and turn."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ...capture.xr.reading import XrHand, XrReading
from ...render.xr.signs import Button
from ...scene.pose import RigidPose, facing
from ..ink.anchors import Pointer
from ..ink.pen import COLOURS
from ..session.loop import Session
from .call_menu import CallMenu
from .wearer import PlaySpace

SIDE_M = 0.17
ABOVE_WRIST_M, TOWARD_EYES_M = 0.14, 0.09  # clear of the fingers
OPENS, CLOSES = 0.65, 0.35  # the cosine between the palm's normal and the way to the eyes
IN_VIEW = 0.6  # likewise between the head's direction and the way to the wrist
REACH_M = -0.06, 0.45  # along a pointer, which may have gone a little way through
PRESSED, RELEASED = 0.6, 0.35
TURN_RAD = math.radians(30)
CONFIRM_S = 3.0
TOOLS = {name.title(): name for name in ("eraser", "laser", "shape", "text", "note")}
KEYBOARD = ["1234567890", "qwertyuiop", "asdfghjkl'", "zxcvbnm,.?"]
SHIFTED = ["!@#:/-_=()", *map(str.upper, KEYBOARD[1:])]


def turned_to(position: np.ndarray, eyes: np.ndarray) -> RigidPose:
    """A level pose at `position`, (..., 3), with +Z towards `eyes`."""
    return RigidPose(facing(eyes - position), position)


def menu_pose(wrist: RigidPose, head: RigidPose, shown: bool) -> RigidPose | None:
    """The wrist menu's pose, or None unless the palm faces the wearer's eyes."""
    toward = head.position - wrist.position
    toward = toward / max(float(np.linalg.norm(toward)), 1e-9)
    if -wrist.rotation[:, 1] @ toward < (CLOSES if shown else OPENS) or -head.rotation[:, 2] @ toward < IN_VIEW:
        return None
    middle = turned_to(wrist.position, head.position).apply(np.array([0, ABOVE_WRIST_M, TOWARD_EYES_M]))
    return turned_to(middle, head.position)


def pointed_at(menu: RigidPose, aim: RigidPose) -> np.ndarray | None:
    """The point, (3,), at which a pointer meets the menu."""
    start, along = menu.inverse().apply(aim.position), -aim.rotation[:, 2] @ menu.rotation
    if along[2] > -0.05 or not REACH_M[0] < (distance_m := -start[2] / along[2]) < REACH_M[1]:
        return None
    point = start + distance_m * along
    return menu.apply(point) if np.abs(point).max() < SIDE_M / 2 else None


def buttons(
    rows: Sequence[Sequence[str]],
    colours: Mapping[str, tuple[int, int, int]],
    lit: set[str],
    menu: RigidPose,
    dot: np.ndarray | None,
) -> tuple[Button, ...]:
    """Lay out the menu's buttons, each row sharing its width evenly. The one that holds `dot` is highlighted."""
    x, y = (-1, -1) if dot is None else menu.inverse().apply(dot)[:2] * (1, -1) / SIDE_M + 0.5
    found = []
    for down, row in enumerate(rows):
        for across, name in enumerate(row):
            box = across / len(row), down / len(rows), (across + 1) / len(row), (down + 1) / len(rows)
            touched = bool(box[0] <= x < box[2] and box[1] <= y < box[3])
            found.append(Button(name, box, colours.get(name), name in lit, touched))
    return tuple(found)


def held(hand: XrHand | None, before: set[str]) -> set[str]:
    """The names of a hand's pressed controls, with hysteresis for those that were pressed `before`."""
    if hand is None:
        return set()
    right, forward = hand.stick
    levels = {"trigger": hand.trigger, "grip": hand.grip, "accept": hand.accept, "recentre": hand.recentre}
    levels |= {"forward": math.hypot(right, forward)} if "forward" in before else {"forward": forward}
    levels |= {"left": -right, "right": right}
    return {name for name, level in levels.items() if level > (RELEASED if name in before else PRESSED)}


class Tools:
    def __init__(self, session: Session, recentre: Callable[[], None]) -> None:
        self.mirror_shown = True
        self.call = CallMenu(session.call, session.say) if session.call else None
        self._assistant = session.assistant
        # In the scene's frame, for drawing:
        self.menu: tuple[RigidPose, tuple[Button, ...]] | None = None
        self.dot: np.ndarray | None = None  # where a pointer meets the menu
        self.arc: np.ndarray | None = None
        self.aims: list[RigidPose | None] = [None, None]
        self.clicked: int | None = None  # the hand that has just pressed a button
        self._session, self._recentre = session, recentre
        self._held: list[set[str]] = [set(), set()]
        # Which hand does each of "menu", "draw", "grab" and "jump", and the control that it holds for that.
        self._jobs: dict[str, tuple[int, str]] = {}
        self._teleporting = False  # the next trigger jumps, for hands that have no stick
        self._leave_by_s, self._shifted = -math.inf, False

    def step(self, reading: XrReading, space: PlaySpace, now_s: float) -> None:
        before, self._held = self._held, [held(*pair) for pair in zip(reading.hands, self._held, strict=True)]
        self.aims = [space.in_scene(hand.aim) if hand else None for hand in reading.hands]
        if (jump := self._jobs.get("jump")) and jump[1] not in self._held[jump[0]]:
            if reading.hands[jump[0]] and self.arc is not None:  # not if the hand was only lost
                space.teleport(reading.head, self.arc[-1])
            self._teleporting = False
        self._jobs = {job: how for job, how in self._jobs.items() if job == "menu" or how[1] in self._held[how[0]]}
        head, self.clicked = space.in_scene(reading.head), None
        touched = self._show_menu(reading, space, head, now_s)
        pressed = [(side, name) for side in range(2) for name in sorted(self._held[side] - before[side])]
        for side, control in pressed:
            if control == "trigger" and touched and touched[0] == side:
                self.clicked = side
                self._press(touched[1], now_s)
            elif self._jobs.keys() <= {"menu"}:  # one thing at a time: a thumb may brush a button in mid-stroke
                self._begin(side, control, reading.head, space, now_s)
        self.aims = [space.in_scene(hand.aim) if hand else None for hand in reading.hands]
        pen, tip, jumping = self._session.pen, self._aim_of("draw"), self._aim_of("jump")
        ray = -tip.rotation[:, 2] if tip and pen.tool == "laser" else None  # it points at a slide from across the room
        pen.point(Pointer(now_s, tip.position, True, None, head.rotation * (-1, 1, -1), ray) if tip else None)
        pen.grab(self._aim_of("grab"))
        self.arc = space.arc(jumping) if jumping else None

    def let_go(self) -> None:
        """End any gesture under way, and keep what it has made."""
        self._jobs.clear()
        self._session.pen.point(None)
        self._session.pen.grab(None)

    def _begin(self, side: int, control: str, head: RigidPose, space: PlaySpace, now_s: float) -> None:
        jobs = {"trigger": "jump" if self._teleporting else "draw", "grip": "grab", "forward": "jump"}
        if control in jobs:
            self._jobs[jobs[control]] = side, control
        elif control in ("left", "right"):
            space.turn(head, TURN_RAD if control == "left" else -TURN_RAD)
        else:
            self._press(control.title(), now_s)

    def _aim_of(self, job: str) -> RigidPose | None:
        return self.aims[self._jobs[job][0]] if job in self._jobs else None

    def _show_menu(self, reading: XrReading, space: PlaySpace, head: RigidPose, now_s: float) -> tuple[int, str] | None:
        """Open or close the wrist menu. Returns the hand that points at it, and the name of the button there."""
        showing, self.menu, self.dot = self._jobs.pop("menu", (None,))[0], None, None
        for side in (1, 0) if showing == 1 else (0, 1):
            hand, pointer = reading.hands[side], self.aims[1 - side]
            if (
                hand
                and not self._jobs
                and (pose := menu_pose(space.in_scene(hand.target.wrist), head, side == showing))
            ):
                self._jobs["menu"], self.dot = (side, ""), pointed_at(pose, pointer) if pointer else None
                colours = {name: colour[:3] for name, colour in COLOURS.items()}
                self.menu = pose, buttons(self._rows(now_s), colours, self._lit(), pose, self.dot)
                return next(((1 - side, button.name) for button in self.menu[1] if button.touched), None)
        return None

    def _rows(self, now_s: float) -> list[list[str]]:
        call, typing = self.call, self._session.pen.typing
        if typing or (call and call.draft is not None):
            ending = ["Done"] if typing else ["Cancel", "Send"]
            return [*map(list, SHIFTED if self._shifted else KEYBOARD), ["Shift", "Space", "Delete", *ending]]
        if call and call.choices:
            return call.rows()
        leave = "Really leave" if now_s < self._leave_by_s else "Leave"
        return [
            list(COLOURS),
            list(TOOLS),
            ["Undo", "Suggest", "Accept"],
            ["Page back", "Next page", "New page"],
            ["Teleport", "Recentre", "Mirror", "Board"],
            *([*call.rows(), ["Mute", "Stay out", leave]] if call else [[leave]]),
        ]

    def _lit(self) -> set[str]:
        session, pen = self._session, self._session.pen
        states = {name: colour == pen.colour for name, colour in COLOURS.items()}
        states |= {name: pen.tool == tool for name, tool in TOOLS.items()}
        states |= {"Shift": self._shifted, "Suggest": self._assistant.suggesting, "Really leave": True}
        states |= {"Teleport": self._teleporting, "Mirror": self.mirror_shown, "Board": session.page.board.shown}
        states |= {name: getattr(*switch) for name, switch in self.call.switches.items()} if self.call else {}
        return {name for name, lit in states.items() if lit}

    def _press(self, name: str, now_s: float) -> None:
        session, pen, call = self._session, self._session.pen, self.call
        actions: dict[str, Callable[[], object]] = {
            "Undo": pen.undo,
            "Done": pen.finish_typing,
            "Page back": lambda: session.page.board.turn(-1),
            "Next page": lambda: session.page.board.turn(1),
            "New page": session.page.board.add_page,
            "Accept": self._assistant.accept,
            "Recentre": self._recentre,
            "Really leave": lambda: setattr(session, "quitting", True),
        }
        switches: dict[str, tuple[object, str]] = {
            "Suggest": (self._assistant, "suggesting"),
            "Shift": (self, "_shifted"),
            "Teleport": (self, "_teleporting"),
            "Mirror": (self, "mirror_shown"),
            "Board": (session.page.board, "shown"),
            **(call.switches if call else {}),
        }
        if len(name) == 1 or name in ("Space", "Delete"):
            self._shifted = False
            if pen.typing:
                pen.typing.type(_typed(pen.typing.words, name))
            elif call:
                call.type(_typed(call.draft or "", name))
        elif name in COLOURS:
            pen.tool = "pen" if pen.tool in ("eraser", "laser") else pen.tool
            pen.choose(COLOURS[name])
        elif name in TOOLS:
            pen.tool = "pen" if pen.tool == TOOLS[name] else TOOLS[name]
        elif name == "Leave":
            self._leave_by_s, session.message = now_s + CONFIRM_S, session.page.save_failure
        elif name in switches:
            setattr(*switches[name], not getattr(*switches[name]))
        elif name in actions:
            actions[name]()
        elif call:
            call.press(name)


def _typed(words: str, key: str) -> str:
    return words[:-1] if key == "Delete" else words + key.replace("Space", " ")
