"""What the wearer's hands do: draw, move ink, press the wrist menu, teleport and turn."""

import math
from collections.abc import Callable

import numpy as np

from ...capture.xr.reading import Hand, Reading
from ...render.xr.signs import Button
from ...scene.pose import RigidPose
from ..controls import Controls
from ..ink.pen import COLOURS
from ..ink.pointer import Pointer
from .menu import buttons, menu_pose, pointed_at
from .rig import Rig

PRESSED, RELEASED = 0.6, 0.35
TURN_RAD = math.radians(30)
CONFIRM_S = 3.0


def held(hand: Hand | None, before: set[str]) -> set[str]:
    """The names of a hand's controls that are down. One that was so `before` stays down a little longer."""
    if hand is None:
        return set()
    right, forward = hand.stick
    levels = {"trigger": hand.trigger, "grip": hand.grip, "accept": hand.accept, "recentre": hand.recentre}
    levels |= {"forward": math.hypot(right, forward)} if "forward" in before else {"forward": forward}
    levels |= {"left": -right, "right": right}
    return {name for name, level in levels.items() if level > (RELEASED if name in before else PRESSED)}


class Tools:
    def __init__(self, controls: Controls, recentre: Callable[[], None]) -> None:
        self.mirror_shown = True
        # In the scene's frame, for drawing:
        self.menu: tuple[RigidPose, tuple[Button, ...]] | None = None
        self.dot: np.ndarray | None = None  # where a pointer meets the menu
        self.arc: np.ndarray | None = None
        self.aims: list[RigidPose | None] = [None, None]
        self.clicked: int | None = None  # the hand that has just pressed a button
        self._controls, self._recentre = controls, recentre
        self._held: list[set[str]] = [set(), set()]
        # Which hand does each of "menu", "draw", "grab" and "jump", and the control that it holds for that.
        self._jobs: dict[str, tuple[int, str]] = {}
        self._teleporting = False  # the next trigger jumps, for hands that have no stick
        self._leave_by_s = -math.inf

    def step(self, reading: Reading, rig: Rig, now_s: float) -> None:
        before, self._held = self._held, [held(*pair) for pair in zip(reading.hands, self._held, strict=True)]
        self.aims = [rig.in_scene(hand.aim) if hand else None for hand in reading.hands]
        if (jump := self._jobs.get("jump")) and jump[1] not in self._held[jump[0]]:
            if reading.hands[jump[0]] and self.arc is not None:  # not if the hand was only lost
                rig.teleport(reading.head, self.arc[-1])
            self._teleporting = False
        self._jobs = {job: how for job, how in self._jobs.items() if job == "menu" or how[1] in self._held[how[0]]}
        head, self.clicked = rig.in_scene(reading.head), None
        touched = self._show_menu(reading, rig, head, now_s)
        pressed = [(side, name) for side in range(2) for name in sorted(self._held[side] - before[side])]
        for side, control in pressed:
            if control == "trigger" and touched and touched[0] == side:
                self.clicked = side
                self._press(touched[1], now_s)
            elif self._jobs.keys() <= {"menu"}:  # one thing at a time: a thumb may brush a button in mid-stroke
                self._begin(side, control, reading.head, rig, now_s)
        self.aims = [rig.in_scene(hand.aim) if hand else None for hand in reading.hands]
        pen, tip, jumping = self._controls.pen, self._aim_of("draw"), self._aim_of("jump")
        pen.point(Pointer(now_s, tip.position, True, view=head.rotation * (-1, 1, -1)) if tip else None)
        pen.grab(self._aim_of("grab"))
        self.arc = rig.arc(jumping) if jumping else None

    def let_go(self) -> None:
        """End whatever is under way, and keep what it has made."""
        self._jobs.clear()
        self._controls.pen.point(None)
        self._controls.pen.grab(None)

    def _begin(self, side: int, control: str, head: RigidPose, rig: Rig, now_s: float) -> None:
        jobs = {"trigger": "jump" if self._teleporting else "draw", "grip": "grab", "forward": "jump"}
        if control in jobs:
            self._jobs[jobs[control]] = side, control
        elif control in ("left", "right"):
            rig.turn(head, TURN_RAD if control == "left" else -TURN_RAD)
        else:
            self._press(control.title(), now_s)

    def _aim_of(self, job: str) -> RigidPose | None:
        return self.aims[self._jobs[job][0]] if job in self._jobs else None

    def _show_menu(self, reading: Reading, rig: Rig, head: RigidPose, now_s: float) -> tuple[int, str] | None:
        """Returns the hand that points at the menu, and the name of the button there."""
        showing, self.menu, self.dot = self._jobs.pop("menu", (None,))[0], None, None
        for side in (1, 0) if showing == 1 else (0, 1):
            hand, pointer = reading.hands[side], self.aims[1 - side]
            if hand and not self._jobs and (pose := menu_pose(rig.in_scene(hand.target.wrist), head, side == showing)):
                self._jobs["menu"], self.dot = (side, ""), pointed_at(pose, pointer) if pointer else None
                colours = {name: colour[:3] for name, colour in COLOURS.items()}
                self.menu = pose, buttons(self._rows(now_s), colours, self._lit(), pose, self.dot)
                return next(((1 - side, button.name) for button in self.menu[1] if button.touched), None)
        return None

    def _rows(self, now_s: float) -> list[list[str]]:
        leave = "Really leave" if now_s < self._leave_by_s else "Leave"
        return [
            list(COLOURS),
            ["Eraser", "Undo", "Suggest", "Accept"],
            ["Teleport", "Recentre", "Mirror", "Board"],
            ["Mute", "Stay out", leave] if self._controls.call else [leave],
        ]

    def _lit(self) -> set[str]:
        controls, pen, call = self._controls, self._controls.pen, self._controls.call
        states = {name: colour == pen.colour for name, colour in COLOURS.items()}
        states |= {"Eraser": pen.tool == "eraser", "Suggest": controls.assistant.suggesting, "Really leave": True}
        states |= {"Teleport": self._teleporting, "Mirror": self.mirror_shown, "Board": controls.page.board.shown}
        states |= {"Mute": call.audio.muted, "Stay out": call.consent.stay_out} if call else {}
        return {name for name, lit in states.items() if lit}

    def _press(self, name: str, now_s: float) -> None:
        controls, pen, call = self._controls, self._controls.pen, self._controls.call
        actions: dict[str, Callable[[], object]] = {
            "Undo": pen.undo,
            "Accept": controls.assistant.accept,
            "Recentre": self._recentre,
            "Really leave": lambda: setattr(controls, "quitting", True),
        }
        switches: dict[str, tuple[object, str]] = {
            "Suggest": (controls.assistant, "suggesting"),
            "Teleport": (self, "_teleporting"),
            "Mirror": (self, "mirror_shown"),
            "Board": (controls.page.board, "shown"),
            **({"Mute": (call.audio, "muted"), "Stay out": (call.consent, "stay_out")} if call else {}),
        }
        if name in COLOURS:
            pen.tool = "pen"
            pen.choose(COLOURS[name])
        elif name == "Eraser":
            pen.tool = "pen" if pen.tool == "eraser" else "eraser"
        elif name == "Leave":
            self._leave_by_s = now_s + CONFIRM_S
        elif name in switches:
            setattr(*switches[name], not getattr(*switches[name]))
        else:
            actions[name]()
