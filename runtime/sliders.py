"""Sliders that take over one person's face, by its latent or by ARKit weights."""

import numpy as np
from imgui_bundle import imgui

from ..models.face.arkit_map import ArkitMap
from ..scene.arkit import ARKIT_NAMES
from ..scene.avatar import Avatar
from ..scene.presence import LATENT_LIMIT, LATENT_SIZE
from .controls import Controls
from .moment import Presences
from .text import plain
from .widgets import choice

SOLVE_EVERY_S = 0.1  # finding the weights of a latent is no work for every frame
_LATENT_NAMES = tuple(f"z{index}" for index in range(LATENT_SIZE))


class Sliders:
    def __init__(self, controls: Controls) -> None:
        self._controls, self._chosen = controls, 0
        # Weights that were set by hand are kept with their latent: they would creep if solved from it again.
        self._weights, self._solved_s = np.zeros(len(ARKIT_NAMES), np.float32), -1.0
        self._weights_of: np.ndarray | None = None

    def draw(self, presences: Presences) -> None:
        people, held = list(presences), self._controls.held_faces
        if not people:
            return
        self._chosen = min(self._chosen, len(people) - 1)
        if len(people) > 1:
            names = [f"Sliders for {plain(person.name)}" for person in people]
            chosen = choice("person", names[self._chosen], lambda: names)
            self._chosen = self._chosen if chosen is None else chosen
        person = people[self._chosen]
        face = held.get(person, presences[person].face)
        if imgui.checkbox("Hold the face", person in held)[1]:
            held[person] = face
        else:
            held.pop(person, None)
        imgui.same_line()
        if imgui.button("At rest"):
            held[person] = np.zeros(LATENT_SIZE, np.float32)
        if imgui.collapsing_header("Latent"):
            moved = _sliders(_LATENT_NAMES, face, -LATENT_LIMIT, LATENT_LIMIT)
            if moved is not None:
                held[person] = moved
        avatar = self._controls.performance.avatar_of(person)
        if avatar and imgui.collapsing_header("ARKit"):
            moved = self._arkit_sliders(avatar, face)
            if moved is not None:
                held[person] = moved

    def _arkit_sliders(self, avatar: Avatar, face: np.ndarray) -> np.ndarray | None:
        if face is not self._weights_of and imgui.get_time() - self._solved_s > SOLVE_EVERY_S:
            self._weights, self._weights_of, self._solved_s = (
                ArkitMap(avatar, exact=True).weights(face),
                face,
                imgui.get_time(),
            )
        moved = _sliders(ARKIT_NAMES, self._weights, 0, 1)
        if moved is None:
            return None
        self._weights, self._weights_of = moved, ArkitMap(avatar).latent(moved)
        return self._weights_of


def _sliders(names: tuple[str, ...], values: np.ndarray, low: float, high: float) -> np.ndarray | None:
    """A slider for each value. Returns new values if one was moved."""
    moved = None
    imgui.push_item_width(-1)
    for index, (name, value) in enumerate(zip(names, values.tolist(), strict=True)):
        changed, value = imgui.slider_float(f"##{name}", value, low, high, f"{name}  %.2f", imgui.SliderFlags_.no_input)
        if changed:
            moved = values.astype(np.float32)
            moved[index] = value
    imgui.pop_item_width()
    return moved
