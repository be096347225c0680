"""What the detail texture should have been in each keyframe: what it was, plus what the picture of it missed."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

import cv2
import numpy as np

from ..models.face.decoder import FaceDecoder
from ..render.avatar import AvatarRenderer
from ..render.gl import Target
from ..scene.avatar import DETAIL_SIZE, TILE_SIZE, TILES_PER_SIDE, Look
from ..scene.bust import view_direction
from ..scene.camera import Camera
from ..scene.mesh import smoothstep, split_seams, vertex_normals
from ..scene.pose import RigidPose
from ..scene.presence import LATENT_SIZE
from .atlas import Atlas
from .keyframe import Keyframe
from .keyframes import FEWEST_FRAMES
from .mesh_decoder import MeshDecoder
from .regions import INSIDE, RIM, region_shares
from .template.value import EYES, MOUTH_PARTS, Part
from .unwrap import PosedFrame, Unwrapper

_CRISPNESS = 0.08  # a regression over frames that are not quite aligned blurs, so it aims this much sharper
_CLOSE_UP_M, _FACE_CENTRE_M = 0.28, np.array([0, -0.025, -0.03])


class Samples:
    """Tile by tile, in the detail texture's own steps of two levels."""

    def __init__(self, mesh: MeshDecoder, guessed: np.ndarray, count: int) -> None:
        """For `count` frames. The face's rim is its outline, and wherever the still texture is `guessed`."""
        self._template, atlas = mesh.template, Atlas.of(mesh.template, DETAIL_SIZE)
        support = _support(atlas)
        self.tiles = np.flatnonzero(_tiled(support).mean(1) > 0.02).astype(np.int32)
        self._texels = _tiled(atlas.source)[self.tiles]
        on_skin = atlas.part == Part.SKIN
        guessed = cv2.resize(guessed, (DETAIL_SIZE,) * 2, interpolation=cv2.INTER_AREA) * on_skin
        # What was only ever seen edge-on takes the outline's pixels. In one photo they would be a halo.
        self._edge_on = guessed * (count >= FEWEST_FRAMES)
        rim = np.maximum(guessed, atlas.from_vertices(_on_outline(mesh)) * on_skin)
        shares, in_mouth = region_shares(atlas.rest), np.isin(atlas.part, MOUTH_PARTS)
        shares *= ~in_mouth * (1 - rim)
        shares[RIM], shares[INSIDE] = rim, in_mouth
        self.shares = np.stack([_tiled(share * support)[self.tiles] for share in shares])  # (regions, tiles, texels)
        # Each value about 128, then how well the texel was seen.
        self.values = np.zeros((count, *self._texels.shape, 4), np.uint8)

    def tiled(self, image: np.ndarray) -> np.ndarray:
        """An image of the detail texture's size, as (tiles, texels, channels)."""
        return image.reshape(DETAIL_SIZE**2, -1)[self._texels]

    def compare(
        self, look: Look, codes: np.ndarray, frames: list[PosedFrame], progress: Callable[[float], None]
    ) -> None:
        """Draw `look` as it is driven in each of `frames`, and take the samples from how that differs from them."""
        with ExitStack() as made:  # `progress` may raise, to abandon a draft
            made.callback((unwrapper := Unwrapper(self._template, DETAIL_SIZE, self._edge_on)).release)
            made.callback((renderer := AvatarRenderer(look)).release)
            decoder, targets = FaceDecoder(look), dict[int, Target]()
            split = split_seams(self._template.faces, self._template.face_uvs)[1]
            for index, (code, frame) in enumerate(zip(codes, frames, strict=True)):
                camera, surface = _close_up(frame), decoder.decode(code[:LATENT_SIZE], view_direction(frame.head))
                if camera.width not in targets:
                    targets[camera.width] = Target((camera.width, camera.height))
                    made.callback(targets[camera.width].release)
                targets[camera.width].begin()
                if frame.exact:  # a rig's camera stands aside, where skinning would take that for a turn of the neck
                    measured = replace(surface, vertices=frame.vertices[split])
                    renderer.draw(measured, RigidPose.identity(), camera.within(frame.head))
                else:
                    renderer.draw(surface, frame.head, camera)
                misses = _misses(frame.keyframe, camera, np.ascontiguousarray(targets[camera.width].read()))
                self._set(index, surface.detail, unwrapper.unwrap(frame, misses))
                progress(index / len(frames))

    def _set(self, index: int, detail: np.ndarray, missed: np.ndarray) -> None:
        # A fourth channel of 128 leaves how well each texel was seen as it is.
        padded = cv2.merge([*cv2.split(detail), np.full(detail.shape[:2], 128, np.uint8)])
        wanted = cv2.addWeighted(missed, 1, padded, 1, -128)
        self.values[index] = wanted.view(np.uint32).ravel()[self._texels][..., None].view(np.uint8)


def _close_up(frame: PosedFrame) -> Camera:
    """The keyframe's camera, cut to the face along whole pixels. Few sizes occur, so that targets can be kept."""
    camera, side = frame.keyframe.camera, 32 * int(np.ceil(_CLOSE_UP_M * frame.px_per_m() / 32))
    left, top = (camera.project(frame.head.apply(_FACE_CENTRE_M)) - side / 2).round().tolist()
    return camera.cropped(left, top, side, side)


def _misses(keyframe: Keyframe, camera: Camera, drawn: np.ndarray) -> Keyframe:
    """`keyframe` with a picture, about 128, of half of what `camera`'s RGBA picture `drawn` missed of it."""
    place = np.c_[np.eye(2), np.subtract(camera.centre_px, keyframe.camera.centre_px)]
    real = cv2.warpAffine(keyframe.image, place, drawn.shape[1::-1], flags=cv2.INTER_NEAREST)
    real = cv2.addWeighted(real, 1 + _CRISPNESS, cv2.GaussianBlur(real, (0, 0), 1.3), -_CRISPNESS, 0)
    missed = cv2.addWeighted(real, 0.5, cv2.cvtColor(drawn, cv2.COLOR_RGBA2RGB), -0.5, 128)
    missed[drawn[..., 3] == 0] = 128
    return replace(keyframe, image=missed, camera=camera)


def _on_outline(mesh: MeshDecoder) -> np.ndarray:
    """From 0 to 1, (V,): the sides of the face that one camera usually saw edge-on."""
    (x, y, _), usual = mesh.template.vertices.T, mesh.view_range[1]
    facing = vertex_normals(mesh.rest, mesh.template.faces) @ np.append(usual, np.sqrt(1 - usual @ usual))
    outer = np.maximum(smoothstep(0.042, 0.052, np.abs(x)), smoothstep(-0.1, -0.112, y))
    return outer * smoothstep(0.55, 0.35, facing) * (1 - mesh.viewer_share)


def _support(atlas: Atlas) -> np.ndarray:
    """Where the texture may change, from 0 to 1."""
    _, y, z = np.moveaxis(atlas.rest, -1, 0)
    face = smoothstep(-0.078, -0.058, z) * smoothstep(0.098, 0.078, y) * smoothstep(-0.15, -0.128, y)
    inside = np.where(np.isin(atlas.part, EYES), z > 0.002, z > -0.045) & ~np.isin(atlas.part, (Part.TORSO, Part.HAIR))
    return np.where(atlas.part == Part.SKIN, face, inside).astype(np.float32)


def _tiled(image: np.ndarray) -> np.ndarray:
    grid = image.reshape(TILES_PER_SIDE, TILE_SIZE, TILES_PER_SIDE, TILE_SIZE).swapaxes(1, 2)
    return grid.reshape(TILES_PER_SIDE**2, TILE_SIZE**2)
