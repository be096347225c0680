"""A model that is presented, on its round table."""

from itertools import pairwise

import numpy as np

from ...scene.body.figure import BONE_COUNT
from ...scene.camera import Camera
from ...scene.character import Character
from ...scene.pose import RigidPose
from ...scene.presence import LATENT_SIZE, Presence
from ..avatars.character import CharacterRenderer
from ..gl.objects import SOLID_FRAGMENT, SOLID_VERTEX, Program, Resource, release_all
from .furniture import band, joined

_TABLE_M = (0, -0.002), (0.46, -0.002), (0.46, -0.035), (0.05, -0.035), (0.05, -0.78), (0.28, -0.8)  # radius, height
_WOOD = "colour = vec4(tint * (0.72 + 0.28 * abs(normalize(facing).y)) * (0.8 + 0.5 * length(place.xz)), 1.0);"


class ModelRenderer(Resource):
    def __init__(self) -> None:
        self._program = Program(SOLID_VERTEX, SOLID_FRAGMENT % _WOOD)
        self._table = joined([band(*ends) for ends in pairwise(_TABLE_M)]).mesh()
        self._character: Character | None = None
        self._renderer: CharacterRenderer | None = None

    def draw(self, character: Character, camera: Camera) -> None:
        """`camera` is in the model's own frame."""
        if not self._renderer or character is not self._character:
            release_all(self._renderer)
            self._character, self._renderer = character, CharacterRenderer(character)
            still = Presence(0, np.zeros(LATENT_SIZE, np.float32), RigidPose.identity())
            self._renderer.pose(still, np.tile(np.eye(3, 4, dtype=np.float32), (BONE_COUNT, 1, 1)), np.eye(3, 4))
        self._program.use(clip=camera.clip_matrix(), tint=(0.56, 0.41, 0.29))
        self._table.draw()
        self._renderer.draw(camera)
