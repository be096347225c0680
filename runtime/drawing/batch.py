"""Poses, decodes and draws every avatar in a scene: in one batch on a GPU, or one at a time on the CPU."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ...models.face.decoder import FaceDecoder, FaceMixer
from ...models.motion.ik import Stance
from ...render.avatars.avatar import NO_GLINT, AvatarProgram, AvatarRenderer, GpuAvatarRenderer, glint_of
from ...render.avatars.character import CharacterRenderer
from ...render.avatars.detail import DetailDecoder, Face
from ...render.avatars.lod import COARSEST, level_for, reduced
from ...render.gl.canvas import is_software
from ...render.gl.objects import Resource, release_all
from ...render.gl.tables import FrameData
from ...render.room.furniture import StandIn
from ...scene.avatar import HAIR_SPRINGS, Look
from ...scene.body.figure import bone_moves, headless
from ...scene.body.joints import ANKLES, ELBOWS, KNEES, SPINE, WRISTS
from ...scene.camera import Camera
from ...scene.character import Character, SpringSimulation
from ...scene.pose import RigidPose
from ...scene.presence import Presence, stacked_poses
from ...scene.storage.recording import Person
from ...scene.style import UNCHANGED
from .seating import Placed

# While these joints are well below the picture, a third of the triangles need not be posed or drawn.
_LOWER_JOINTS, _CLEAR_M, _CLOSE_UP_END_M = [SPINE, *ELBOWS, *WRISTS, *KNEES, *ANKLES], 0.2, -0.47
HURRIED = 0.5  # below this detail, outlines are not smoothed, and the viewer's own tile moves at half the rate
SAME_VIEW = math.cos(math.radians(2))  # so both eyes share the decoding of anyone beyond 1.8 m


@dataclass(slots=True)
class DrawParams:
    """What an `AvatarDrawer` needs to pose and decode one person for one camera."""

    presence: Presence  # for its time and its face
    moves: np.ndarray  # from `Figure.bone_moves`, into the scene
    head: np.ndarray  # (3, 4), likewise
    camera: Camera
    view: np.ndarray | None  # as from `view_direction`; None for the body alone, as its owner sees it
    turn: np.ndarray
    level: int  # how many times the detail texture may be halved
    code: np.ndarray | None = None  # from a `FaceMixer`


class AvatarDrawer(Resource):
    def prepare(self, params: DrawParams) -> None:
        """Pose the avatar and decode its face, ready for `draw`."""

    def draw(self, camera: Camera, show: str, multisampled: bool) -> None:
        """Draw through the prepared camera, one near it, or its reflection. Aim the `AvatarProgram` first."""


class GpuAvatar(AvatarDrawer):
    """An enrolled avatar that the GPU poses and decodes. `AvatarBatch` decodes all their detail textures together."""

    def __init__(self, look: Look, program: AvatarProgram, frame_data: FrameData) -> None:
        self.look, self.renderer = look, GpuAvatarRenderer(look, program, frame_data)

    def prepare(self, params: DrawParams) -> None:
        assert params.code is not None
        if params.view is None:
            self.renderer.pose(headless(self.look.figure, params.moves), 0 * params.head, params.code, params.level)
        else:
            self.renderer.pose(params.moves, params.head, params.code, params.level)
        self.renderer.glint, self.renderer.headless = _glint(self.look, params), params.view is None

    def draw(self, camera: Camera, show: str, multisampled: bool) -> None:
        self.renderer.draw_posed()


class CpuAvatar(AvatarDrawer):
    borrowed = ("_program", "_renderer")

    def __init__(self, look: Look, program: AvatarProgram) -> None:
        self._look, self._program = look, program
        self._decoders, self._renderers = dict[int, FaceDecoder](), dict[int, AvatarRenderer]()  # by level
        self._lower_joints = np.c_[look.figure.joints[_LOWER_JOINTS], np.ones(len(_LOWER_JOINTS))][..., None]

    def prepare(self, params: DrawParams) -> None:
        if (level := params.level) not in self._renderers:
            look = reduced(self._look, level)
            self._decoders[level], self._renderers[level] = FaceDecoder(look), AvatarRenderer(look, self._program)
        decoder, self._renderer = self._decoders[level], self._renderers[level]
        if params.view is None:
            self._renderer.pose(headless(self._look.figure, params.moves), params.head, None)
        else:
            surface = decoder.decode(params.presence.face, params.view, params.turn, params.presence.appearance)
            self._renderer.pose(params.moves, params.head, surface, self._lowest_m(params))
        self._renderer.glint, self._renderer.headless = _glint(self._look, params), params.view is None

    def draw(self, camera: Camera, show: str, multisampled: bool) -> None:
        if show == "texture":
            self._renderer.draw_atlas((camera.width, camera.height))
        elif show == "wireframe":
            self._renderer.draw_wireframe(camera)
        elif multisampled:
            self._renderer.draw_posed()
        else:
            self._renderer.draw_outlined(camera)

    def _lowest_m(self, params: DrawParams) -> float:
        clip = params.camera.clip_matrix()
        bottom = clip[3] + clip[1]  # the plane of the picture's lower edge
        highest = ((params.moves[_LOWER_JOINTS] @ self._lower_joints)[..., 0] @ bottom[:3]).max() + bottom[3]
        return _CLOSE_UP_END_M if highest < -_CLEAR_M * np.linalg.norm(bottom[:3]) else -np.inf


class RiggedAvatar(AvatarDrawer):
    """A VRM or glTF character, which the GPU poses if there is `frame_data`. It has no texture view."""

    def __init__(self, character: Character, frame_data: FrameData | None) -> None:
        self._renderer = CharacterRenderer(character, frame_data)

    def prepare(self, params: DrawParams) -> None:
        self._renderer.pose(params.presence, params.moves, params.head, with_head=params.view is not None)

    def draw(self, camera: Camera, show: str, multisampled: bool) -> None:
        self._renderer.draw(camera, wireframe=show == "wireframe")


def _glint(look: Look, params: DrawParams) -> tuple[float, float, float]:
    """The eyes' highlight. There is none at the coarsest level, where it would be under a pixel and flicker."""
    return NO_GLINT if params.view is None or params.level == COARSEST else glint_of(look, params.view)


@dataclass(slots=True, eq=False)
class _Instance:
    drawer: AvatarDrawer
    stance: Stance
    hair: SpringSimulation | None
    moves: np.ndarray = field(init=False)
    view: np.ndarray | None = None  # that this frame's pose has been decoded for
    level: int | None = None
    headless: bool = False


class AvatarBatch:
    """Poses, decodes and draws all the people in a frame, each named by their index in the list given to `pose`."""

    heads: RigidPose  # a stack, in the scene
    on_gpu: bool
    detail = 1.0  # less trades sharpness for speed

    def __init__(self) -> None:
        self._has_gpu, self._as_filmed = not is_software(), False
        self._by_person: dict[tuple[Person, int, bool, bool], _Instance] = {}
        self._programs: dict[bool, AvatarProgram] = {}
        self._gpu_drawers: list[GpuAvatar] = []

    def pose(
        self, placed: Sequence[Placed], show: str = "avatar", planted: Collection[int] = (), as_filmed: bool = False
    ) -> None:
        """Pose everyone, once a frame. `show` is the `View`'s style; those at `planted` keep their feet still.

        `as_filmed` leaves out each look's `gains`.
        """
        self._as_filmed = as_filmed
        self._placed, self._show, self.on_gpu = placed, show, self._has_gpu and show == "avatar"
        self._keep_instances(placed)
        if self.on_gpu:
            self._frame_data.clear()
        self.heads = RigidPose.stacked([])
        if not placed:
            return
        presences = [each.presence for each in placed]
        for index in self._instances.keys() & planted:
            presences[index] = replace(presences[index], body=self._instances[index].stance.body(presences[index]))
        frames, (heads, bodies) = RigidPose.stacked([each.frame for each in placed]), stacked_poses(presences)
        self.heads, bodies, rows = frames @ heads, bodies.turned(frames.rotation), list(self._instances)
        self._head_moves = self.heads.matrix()[:, :3]
        if figures := [each.person.look.figure for each in placed if each.person]:
            bodies = replace(bodies, rotations=bodies.rotations[rows], fingers=bodies.fingers[rows])
            moves = bone_moves(figures, bodies, RigidPose(self.heads.rotation[rows], self.heads.position[rows]))
            for (index, instance), own in zip(self._instances.items(), moves.astype(np.float32), strict=True):
                instance.moves = instance.hair.moves(own, presences[index].time_s) if instance.hair else own
                instance.view = None

    def decode(self, cameras: Mapping[int, Camera], headless: Collection[int] = (), exact: bool = False) -> None:
        """Ready each of these people for their camera. On a GPU it leaves another target current.

        Unless it must be `exact`, whoever is small in the picture gets no more detail than can show.
        """
        if not (seen := [index for index in cameras if index in self._instances]):
            return
        eyes, updates = self.heads.position + self.heads.rotation[..., 2], {}
        eyes[seen] = [cameras[index].pose.position for index in seen]
        toward = self.heads.inverse().apply(eyes)
        distances_m = np.linalg.norm(toward, axis=1).clip(1e-9)
        views, reducible = toward / distances_m[:, None], not exact and self._show == "avatar"
        for index in seen:
            instance, placed, camera = self._instances[index], self._placed[index], cameras[index]
            if instance.view is not None and (index in headless or instance.view @ views[index] > SAME_VIEW):
                continue
            instance.view, instance.headless = views[index], index in headless
            px_per_m = self.detail * camera.focal_px / distances_m[index]
            instance.level = level_for(px_per_m, instance.level) if reducible else 0
            view, head = None if index in headless else instance.view, self._head_moves[index]
            updates[index] = DrawParams(
                placed.presence, instance.moves, head, camera, view, placed.turn, instance.level
            )
        faces = self._mix(updates, views) if updates and self._gpu_drawers else []
        for index, params in updates.items():
            self._instances[index].drawer.prepare(params)
        if faces:
            self._details.decode(faces)

    def draw(self, indices: Iterable[int], camera: Camera, multisampled: bool = True) -> None:
        """Draw the people at `indices`, who must have been decoded, into the current target."""
        if program := self._programs.get(self.on_gpu):
            program.aim(camera)
        for index in indices:
            if instance := self._instances.get(index):
                unlined = multisampled or instance.headless or self.detail < HURRIED
                instance.drawer.draw(camera, self._show, unlined)
            else:
                self._stand_in.draw(self._placed[index].presence.head, camera.within(self._placed[index].frame))

    def release(self) -> None:
        self._keep_instances([])
        while self._programs:
            self._programs.popitem()[1].release()
        for name in vars(self).keys() & {"_frame_data", "_details", "_stand_in"}:
            vars(self).pop(name).release()

    def _keep_instances(self, placed: Sequence[Placed]) -> None:
        """Make a drawer for each newcomer and free those of leavers. Someone shown twice gets two."""
        earlier, times = self._by_person, Counter[Person]()
        self._by_person, self._instances = {}, dict[int, _Instance]()
        for index, person in enumerate(each.person for each in placed):
            if person:
                times[person] += 1
                key = person, times[person], self.on_gpu, self._as_filmed
                instance = earlier.pop(key) if key in earlier else self._new_instance(person)
                self._by_person[key] = self._instances[index] = instance
        release_all(*(instance.drawer for instance in earlier.values()))
        batch = {index: each.drawer for index, each in self._instances.items() if isinstance(each.drawer, GpuAvatar)}
        if list(batch.values()) != self._gpu_drawers:
            self._gpu_drawers, self._mixer = list(batch.values()), FaceMixer([drawer.look for drawer in batch.values()])
        self._gpu_indices = list(batch)

    def _new_instance(self, person: Person) -> _Instance:
        look, on_gpu, stance = person.look, self.on_gpu, Stance(person.look.figure.skeleton)
        if isinstance(look, Character):
            return _Instance(RiggedAvatar(look, self._frame_data if on_gpu else None), stance, None)
        look = replace(look, gains=UNCHANGED) if self._as_filmed else look
        program = self._programs[on_gpu] = self._programs.get(on_gpu) or AvatarProgram(on_gpu)
        drawer: AvatarDrawer = GpuAvatar(look, program, self._frame_data) if on_gpu else CpuAvatar(look, program)
        return _Instance(drawer, stance, SpringSimulation(HAIR_SPRINGS) if look.shells and look.shells.swing else None)

    def _mix(self, updates: Mapping[int, DrawParams], views: np.ndarray) -> list[Face]:
        """Compute the face codes for the GPU's avatars. Returns the faces whose detail textures need decoding."""
        placed, faces = [self._placed[index] for index in self._gpu_indices], []
        latents, turns = np.array([each.presence.face for each in placed]), np.array([each.turn for each in placed])
        appearances = np.array([each.presence.appearance for each in placed])
        for row, (code, features) in self._mixer.mix(latents, views[self._gpu_indices], turns, appearances).items():
            if params := updates.get(self._gpu_indices[row]):
                params.code = code
                faces += [(self._gpu_drawers[row].renderer.detail, features, params.level)] * (params.view is not None)
        return faces

    @cached_property
    def _frame_data(self) -> FrameData:
        return FrameData()

    @cached_property
    def _details(self) -> DetailDecoder:
        return DetailDecoder(self._frame_data)

    @cached_property
    def _stand_in(self) -> StandIn:
        return StandIn()
