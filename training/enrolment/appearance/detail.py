"""Training targets for the decoder's texture branch: what a render misses of each keyframe, on the atlas."""

from contextlib import ExitStack
from dataclasses import replace

import cv2
import numpy as np

from ....models.face.decoder import FaceDecoder
from ....render.avatars.avatar import AvatarRenderer
from ....render.gl.objects import Target
from ....scene.avatar import DETAIL_SIZE, TILE_SIZE, TILES_PER_SIDE, Look, ShellLayer
from ....scene.camera import Camera, view_direction
from ....scene.mesh import smoothstep, vertex_normals
from ....scene.presence import LATENT_SIZE
from ....scene.progress import Report
from ...common.template import EYES, MOUTH_PARTS, Part
from ..frames.keyframe import Keyframe
from ..frames.selection import FEWEST_FRAMES
from ..geometry.mesh_decoder import MeshDecoder
from .atlas import Atlas, PosedFrame, Unwrapper
from .regions import INSIDE, RIM, region_shares

_CRISPNESS = 0.11  # a regression over frames that are not quite aligned blurs, so it aims this much sharper
_FAINT = 24  # levels
_CLOSE_UP_M, _FACE_CENTRE_M = 0.28, np.array([0, -0.025, -0.03])
FULLY_SEEN = 60  # of 255, the cosine from which a texel is wholly believed


class DetailSamples:
    """Training targets for the detail texture: each frame's change of colour, by tile, in steps of two levels."""

    def __init__(self, mesh: MeshDecoder, guessed: np.ndarray, count: int) -> None:
        """Room for `count` frames. The rim region is the face's outline, and skin whose texture is `guessed`."""
        self._template, atlas = mesh.template, Atlas.of(mesh.template, DETAIL_SIZE)
        support = _support(atlas)
        self.tiles = np.flatnonzero(_tiled(support).mean(1) > 0.02).astype(np.int32)
        self.texels = _tiled(atlas.source)[self.tiles]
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
        self.values = np.zeros((count, *self.texels.shape, 4), np.uint8)

    def tiled(self, image: np.ndarray) -> np.ndarray:
        """Cut an image of the detail texture's size into the tiles in use: (tiles, texels, channels)."""
        return image.reshape(DETAIL_SIZE**2, -1)[self.texels]

    def untiled(self, values: np.ndarray) -> np.ndarray:
        """The grey image that `tiled` would cut into `values`, and zero elsewhere."""
        np.put(image := np.zeros((DETAIL_SIZE, DETAIL_SIZE), np.float32), self.texels, values)
        return image

    def compare(
        self, look: Look, codes: np.ndarray, frames: list[PosedFrame], progress: Report, glasses: bool = False
    ) -> None:
        """Render `look` for each of `frames`, and add what the render misses of the frame to that frame's target.

        If the frames show `glasses`, only a faint miss counts: their shadows and glints, and no second frame.
        """
        # The skin must not make up for a card, which other views lack.
        hidden = ShellLayer.CARDS, ShellLayer.TOP_CARDS, *[ShellLayer.GLASSES] * (not glasses)
        bare, most = look.shells and look.shells.without(*hidden), _FAINT // 2 if glasses else 127
        with ExitStack() as made:  # `progress` may raise, to abandon a draft
            made.callback((unwrapper := Unwrapper(self._template, DETAIL_SIZE, self._edge_on)).release)
            made.callback((renderer := AvatarRenderer(replace(look, shells=bare))).release)
            decoder, targets = FaceDecoder(look), dict[int, Target]()
            for index, (code, frame) in enumerate(zip(codes, frames, strict=True)):
                camera, surface = _face_camera(frame), decoder.decode(code[:LATENT_SIZE], view_direction(frame.head))
                if camera.width not in targets:
                    targets[camera.width] = Target((camera.width, camera.height))
                    made.callback(targets[camera.width].release)
                targets[camera.width].begin()
                frame.draw(self._template, renderer, surface, camera)
                misses = _residual_picture(frame.keyframe, camera, np.ascontiguousarray(targets[camera.width].read()))
                misses.image = misses.image.clip(128 - most, 128 + most)
                self._set(index, surface.detail, unwrapper.unwrap(frame, misses))
                progress(index / len(frames))

    def _set(self, index: int, detail: np.ndarray, missed: np.ndarray) -> None:
        # A fourth channel of 128 leaves how well each texel was seen as it is.
        padded = cv2.merge([*cv2.split(detail), np.full(detail.shape[:2], 128, np.uint8)])
        wanted = cv2.addWeighted(missed, 1, padded, 1, -128)
        self.values[index] = wanted.view(np.uint32).ravel()[self.texels][..., None].view(np.uint8)


def _face_camera(frame: PosedFrame) -> Camera:
    """The keyframe's camera, cut to the face along whole pixels. Few sizes occur, so that targets can be kept."""
    camera, side = frame.keyframe.camera, 32 * int(np.ceil(_CLOSE_UP_M * frame.px_per_m() / 32))
    left, top = (camera.project(frame.head.apply(_FACE_CENTRE_M)) - side / 2).round().tolist()
    return camera.cropped(left, top, side, side)


def _residual_picture(keyframe: Keyframe, camera: Camera, drawn: np.ndarray) -> Keyframe:
    """`keyframe` with its image replaced by 128 plus half its difference from the RGBA render `drawn`."""
    place = np.c_[np.eye(2), np.subtract(camera.centre_px, keyframe.camera.centre_px)]
    real = cv2.warpAffine(keyframe.image, place, drawn.shape[1::-1], flags=cv2.INTER_NEAREST)
    real = cv2.addWeighted(real, 1 + _CRISPNESS, cv2.GaussianBlur(real, (0, 0), 1.3), -_CRISPNESS, 0)
    missed = cv2.addWeighted(real, 0.5, cv2.cvtColor(drawn, cv2.COLOR_RGBA2RGB), -0.5, 128)
    missed[drawn[..., 3] == 0] = 128
    return replace(keyframe, image=missed, camera=camera)


def _on_outline(mesh: MeshDecoder) -> np.ndarray:
    """How much each vertex, (V,), is on a side of the face that the single camera usually saw edge-on."""
    (x, y, _), usual = mesh.template.vertices.T, mesh.view_range[1]
    facing = vertex_normals(mesh.rest, mesh.template.faces) @ np.append(usual, np.sqrt(1 - usual @ usual))
    outer = np.maximum(smoothstep(0.042, 0.052, np.abs(x)), smoothstep(-0.1, -0.112, y))
    return outer * smoothstep(0.55, 0.35, facing) * (1 - mesh.viewer_share)


def _support(atlas: Atlas) -> np.ndarray:
    """Where on the atlas an expression may change the texture, from 0 to 1."""
    _, y, z = np.moveaxis(atlas.rest, -1, 0)
    face = smoothstep(-0.078, -0.058, z) * smoothstep(0.098, 0.078, y) * smoothstep(-0.15, -0.128, y)
    inside = np.where(np.isin(atlas.part, EYES), z > 0.002, z > -0.045) & (atlas.part != Part.TORSO)
    return np.where(atlas.part == Part.SKIN, face, inside).astype(np.float32)


def _tiled(image: np.ndarray) -> np.ndarray:
    grid = image.reshape(TILES_PER_SIDE, TILE_SIZE, TILES_PER_SIDE, TILE_SIZE).swapaxes(1, 2)
    return grid.reshape(TILES_PER_SIDE**2, TILE_SIZE**2)
