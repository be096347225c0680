"""Everyone in a scene, posed in one pass, decoded in one batch for each view, and drawn."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ...models.face.decoder import FaceMixer
from ...models.motion.footing import Stance
from ...render.avatars.avatar import AvatarProgram
from ...render.avatars.detail import DetailDecoder, Face
from ...render.avatars.lod import level_for
from ...render.gl.canvas import is_software
from ...render.gl.tables import FrameData
from ...render.room.props import StandIn
from ...scene.body.figure import bone_moves
from ...scene.camera import Camera
from ...scene.character import Character
from ...scene.pose import RigidPose
from ...scene.presence import stacked_poses
from ...scene.storage.recording import Person
from .avatars import AvatarDrawer, CpuAvatar, DrawParams, GpuAvatar, RiggedAvatar
from .seating import Placed

SAME_VIEW = math.cos(math.radians(2))  # so both eyes share the decoding of anyone beyond 1.8 m


@dataclass(slots=True, eq=False)
class _Instance:
    actor: AvatarDrawer
    stance: Stance
    moves: np.ndarray = field(init=False)
    view: np.ndarray | None = None  # that this frame's pose has been decoded for
    level: int | None = None
    headless: bool = False


class AvatarBatch:
    """People are named by their place in the list that `pose` was last given."""

    heads: RigidPose  # a stack, in the scene
    on_gpu: bool

    def __init__(self) -> None:
        self._has_gpu = not is_software()
        self._kept: dict[tuple[Person, int, bool], _Instance] = {}
        self._programs: dict[bool, AvatarProgram] = {}
        self._mixed: list[GpuAvatar] = []

    def pose(self, placed: Sequence[Placed], show: str = "avatar", planted: Collection[int] = ()) -> None:
        """Once a frame, before any drawing begins. Those who are `planted` keep their feet still while they rest."""
        self._placed, self._show, self.on_gpu = placed, show, self._has_gpu and show == "avatar"
        self._cast(placed)
        if self.on_gpu:
            self._sheet.clear()
        self.heads = RigidPose.stacked([])
        if not placed:
            return
        presences = [each.presence for each in placed]
        for index in self._roles.keys() & planted:
            presences[index] = replace(presences[index], body=self._roles[index].stance.body(presences[index]))
        frames, (heads, bodies) = RigidPose.stacked([each.frame for each in placed]), stacked_poses(presences)
        self.heads, bodies, rows = frames @ heads, bodies.turned(frames.rotation), list(self._roles)
        self._head_moves = self.heads.matrix()[:, :3]
        if figures := [each.person.look.figure for each in placed if each.person]:
            bodies = replace(bodies, rotations=bodies.rotations[rows], fingers=bodies.fingers[rows])
            moves = bone_moves(figures, bodies, RigidPose(self.heads.rotation[rows], self.heads.position[rows]))
            for role, own in zip(self._roles.values(), moves.astype(np.float32), strict=True):
                role.moves, role.view = own, None

    def decode(self, cameras: Mapping[int, Camera], headless: Collection[int] = (), exact: bool = False) -> None:
        """Ready each of these people for their camera. On a GPU it leaves another target current.

        Unless it must be `exact`, whoever is small in the picture gets no more detail than can show.
        """
        if not (seen := [index for index in cameras if index in self._roles]):
            return
        eyes, cues = self.heads.position + self.heads.rotation[..., 2], {}
        eyes[seen] = [cameras[index].pose.position for index in seen]
        toward = self.heads.inverse().apply(eyes)
        distances_m = np.linalg.norm(toward, axis=1).clip(1e-9)
        views, reducible = toward / distances_m[:, None], not exact and self._show == "avatar"
        for index in seen:
            role, placed, camera = self._roles[index], self._placed[index], cameras[index]
            if role.view is not None and (index in headless or role.view @ views[index] > SAME_VIEW):
                continue
            role.view, role.headless = views[index], index in headless
            role.level = level_for(camera.focal_px / distances_m[index], role.level) if reducible else 0
            view, head = None if index in headless else role.view, self._head_moves[index]
            cues[index] = DrawParams(placed.presence, role.moves, head, camera, view, placed.turn, role.level)
        faces = self._mix(cues, views) if cues and self._mixed else []
        for index, cue in cues.items():
            self._roles[index].actor.prepare(cue)
        if faces:
            self._details.decode(faces)

    def draw(self, indices: Iterable[int], camera: Camera, multisampled: bool = True) -> None:
        """Those who have been decoded, into the current target."""
        if program := self._programs.get(self.on_gpu):
            program.aim(camera)
        for index in indices:
            if role := self._roles.get(index):
                role.actor.draw(camera, self._show, multisampled or role.headless)  # which gets no outline
            else:
                self._stand_in.draw(self._placed[index].presence.head, camera.within(self._placed[index].frame))

    def release(self) -> None:
        self._cast([])
        while self._programs:
            self._programs.popitem()[1].release()
        for name in vars(self).keys() & {"_sheet", "_details", "_stand_in"}:
            vars(self).pop(name).release()

    def _cast(self, placed: Sequence[Placed]) -> None:
        """Someone who is in two places at once has a role for each."""
        earlier, self._kept, self._roles, times = self._kept, {}, dict[int, _Instance](), Counter[Person]()
        for index, person in enumerate(each.person for each in placed):
            if person:
                times[person] += 1
                key = person, times[person], self.on_gpu
                role = earlier.pop(key, None) or _Instance(self._actor(person), Stance(person.look.figure.skeleton))
                self._kept[key] = self._roles[index] = role
        for role in earlier.values():
            role.actor.release()
        batch = {index: role.actor for index, role in self._roles.items() if isinstance(role.actor, GpuAvatar)}
        if list(batch.values()) != self._mixed:
            self._mixed, self._mixer = list(batch.values()), FaceMixer([actor.look for actor in batch.values()])
        self._batch = list(batch)

    def _actor(self, person: Person) -> AvatarDrawer:
        look, on_gpu = person.look, self.on_gpu
        if isinstance(look, Character):
            return RiggedAvatar(look, self._sheet if on_gpu else None)
        program = self._programs[on_gpu] = self._programs.get(on_gpu) or AvatarProgram(on_gpu)
        return GpuAvatar(look, program, self._sheet) if on_gpu else CpuAvatar(look, program)

    def _mix(self, cues: Mapping[int, DrawParams], views: np.ndarray) -> list[Face]:
        """Give the GPU's actors their codes. Returns those whose textures are wanted."""
        placed, faces = [self._placed[index] for index in self._batch], []
        latents, turns = np.array([each.presence.face for each in placed]), np.array([each.turn for each in placed])
        for row, (code, features) in self._mixer.mix(latents, views[self._batch], turns).items():
            if cue := cues.get(self._batch[row]):
                cue.code = code
                faces += [(self._mixed[row].renderer.detail, features, cue.level)] * (cue.view is not None)
        return faces

    @cached_property
    def _sheet(self) -> FrameData:
        return FrameData()

    @cached_property
    def _details(self) -> DetailDecoder:
        return DetailDecoder(self._sheet)

    @cached_property
    def _stand_in(self) -> StandIn:
        return StandIn()
