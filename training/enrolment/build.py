"""From keyframes to an avatar: the pipeline for one camera, and the steps that it shares with capture rigs."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
import torch

from ...models.face.calibration import habits
from ...models.face.fit import LatentFit, align
from ...scene.avatar import DETAIL_SIZE, Avatar, Look
from ...scene.camera import Camera, SourceLens
from ...scene.presence import LATENT_SIZE
from ...scene.progress import Stages
from ...scene.storage.avatar_file import look_to_bytes
from ..common.template import Template, load_template
from .appearance.alignment import align_to_pixels
from .appearance.appearance_code import AppearanceModes
from .appearance.atlas import ATLAS_SIZE, PosedFrame, averaged
from .appearance.base_texture import StillTexture, complete_texture, sharpened
from .appearance.detail import DetailSamples
from .appearance.detail_fit import DetailFit
from .appearance.pose_refinement import KeyframeFits, refine_poses
from .appearance.regions import Creases, design_regions
from .effort import Effort
from .frames.fusion import fused
from .frames.keyframe import Keyframe
from .frames.masks import person_masks
from .frames.matting import Cutout
from .geometry.body import dressed, trousers_colour
from .geometry.head import whole_head
from .geometry.head_sides import HeadSide, measure_sides
from .geometry.mesh_decoder import MeshDecoder
from .geometry.shapes import ShapeSpace, fit_shapes, start_tracking
from .latent import train_latent
from .shells.fitting import chosen_views, with_shells
from .shells.glasses import Glasses
from .shells.settling import settled

_FINER, _MOST_BYTES = 1.5, 4.9e6


def build_avatar(
    name: str, keyframes: list[Keyframe], effort: Effort, stages: Stages, height_m: float | None = None
) -> Avatar:
    """The whole of enrolment from one camera's keyframes, in which shape and pose are estimates to be refined."""
    template, report = load_template(), stages.begin("Fitting the face")
    torch.set_num_threads(1)
    tracked = start_tracking(keyframes, template.landmarks)
    space = fit_shapes(template, tracked, np.array([keyframe.stands_for for keyframe in keyframes]))
    report(0.4)
    masks = person_masks(keyframes)
    views = chosen_views(keyframes, heads := [frame.head for frame in tracked])
    finer = {views[0]: _FINER if effort.fused else 1}  # one frame's noise is not worth its pixels
    cutouts = [
        Cutout.of(
            fused(keyframes, heads, i, effort.fused), masks[i], heads[i], template, space.mesh(i), finer.get(i, 1)
        )
        for i in views
    ]
    sides = measure_sides(template, space.rest, cutouts[0])
    space = replace(space, rest=whole_head(template, space.rest, cutouts, sides))
    report(0.7)
    frames = [PosedFrame(keyframes[i], masks[i], space.mesh(i), head) for i, head in enumerate(heads)]
    avatar, fitted = learn_avatar(name, template, space, frames, effort, stages)

    # From here on the keyframes are posed as driving will pose them, so that the textures line up when driven.
    frames = [replace(frame, head=fit.head) for frame, fit in zip(frames, fitted.fits, strict=True)]
    mesh, frames = align_to_pixels(fitted.mesh, fitted.codes(), frames, effort.alignments, stages.begin("Aligning"))
    fitted = refine_poses(avatar, replace(fitted, mesh=mesh), frames, refit=effort.alignments > 0)
    meshes = zip(frames, fitted.mesh.meshes(fitted.codes()), fitted.fits, strict=True)
    driven = [replace(frame, vertices=vertices, head=fit.head) for frame, vertices, fit in meshes]
    glasses = Glasses.of(template, fitted.mesh.rest, driven, views[0])
    with_glasses = driven if glasses else None
    if glasses:  # the skin learns from pictures without them
        driven = [*map(glasses.erased, driven)]
        frames = [replace(frame, keyframe=bare.keyframe) for frame, bare in zip(frames, driven, strict=True)]
    still = still_texture(fitted.mesh, frames, effort.still_frames, stages, sides)
    look = replace(fitted.mesh.look(height_m), lens=_unusual_lens(keyframes[views[0]].source_camera))
    trousers = trousers_colour(look.figure, keyframes, [frame.head for frame in frames])
    cutouts = [replace(cutout, head=driven[index].head) for index, cutout in zip(views, cutouts, strict=True)]
    look = with_still(template, look, still, trousers)
    look = with_shells(template, look, still.below_neckline_m, sides, cutouts, glasses)
    avatar = replace(avatar, look=look, probes=fitted.probes)
    avatar = textured(avatar, fitted, still, driven, effort, stages, with_glasses)
    if effort.fused:
        avatar = replace(avatar, look=settled(avatar.look, avatar.landmarks["rest"], driven, stages.begin("Settling")))
    return avatar


def _unusual_lens(camera: Camera) -> SourceLens | None:
    usual = Camera.of_source(camera.width, camera.height)
    return (
        SourceLens((camera.width, camera.height), camera.focal_px)
        if abs(camera.focal_px - usual.focal_px) > 1
        else None
    )


def learn_avatar(
    name: str, template: Template, space: ShapeSpace, frames: list[PosedFrame], effort: Effort, stages: Stages
) -> tuple[Avatar, KeyframeFits]:
    """An avatar with no texture yet, trained on `frames`, one for each row of `space`; and its fit to each of them."""
    neutral = space.resting_landmarks(template)
    placed = [align(frame.keyframe.landmarks, frame.keyframe.source_camera, neutral) for frame in frames]
    aligned = np.array([points for points, _ in placed], np.float32)
    model = train_latent(template, space, aligned, effort.steps, stages.begin("Training"))
    basis = np.r_[np.tensordot(model.shapes, space.shapes, 1), space.view_shapes]
    mesh = MeshDecoder(template, space.rest, basis, space.view_range)
    landmarks = {"rest": template.at_landmarks(mesh.rest), "basis": template.at_landmarks(mesh.basis)}
    landmarks |= {"neutral": neutral, "habits": habits(aligned - neutral), "depth_bias": space.depth_bias}
    avatar = Avatar(name, mesh.look(), model.encoder, model.flow, landmarks, model.arkit)
    fit = LatentFit(avatar)
    return avatar, KeyframeFits(mesh, [fit.fit(points, head) for points, head in placed])


def still_texture(
    mesh: MeshDecoder, frames: list[PosedFrame], most: int, stages: Stages, sides: Sequence[HeadSide] = ()
) -> StillTexture:
    """Average up to `most` of `frames` on the atlas, and fill in what they do not show."""
    average = averaged(mesh.template, frames, most, ATLAS_SIZE, stages.begin("Unwrapping"))
    px_per_m = float(np.median([frame.px_per_m() for frame in frames]))
    return complete_texture(mesh.template, mesh.rest, average, px_per_m, sides)


def with_still(template: Template, look: Look, still: StillTexture, trousers: np.ndarray | None = None) -> Look:
    """`look` with the `still` texture, and a body that is coloured to match."""
    look = replace(look, texture=sharpened(still.colours, still.px_per_m))
    return replace(look, figure=dressed(template, look, trousers))


def textured(
    avatar: Avatar,
    fitted: KeyframeFits,
    still: StillTexture,
    frames: list[PosedFrame],
    effort: Effort,
    stages: Stages,
    with_glasses: list[PosedFrame] | None = None,
) -> Avatar:
    """`avatar`, which has the `still` texture, with the changes of texture that `frames` show.

    `with_glasses` are the same frames before glasses were erased, from which the last of several rounds learns.
    """
    template, codes = fitted.mesh.template, fitted.codes()
    samples, moves = DetailSamples(fitted.mesh, still.guessed, len(frames)), avatar.landmarks["basis"]
    look, report = replace(avatar.look, tiles=samples.tiles), stages.begin("Painting")
    regions = design_regions(template.landmarks, moves, codes, fitted.mouth_code_mm)
    small = cv2.resize(still.colours, (DETAIL_SIZE,) * 2, interpolation=cv2.INTER_AREA)
    fit = DetailFit(samples, regions, codes, Creases(template, small, moves[:LATENT_SIZE], codes[:, :LATENT_SIZE]))
    look = replace(look, decoder={**look.decoder, **fit.blank()})
    costs = {f"{step} {n}": cost for n in range(effort.paintings) for step, cost in (("draw", 0.6), ("solve", 0.4))}
    rounds = Stages(costs, lambda _, share: report(share))
    appearance = None
    for n in range(effort.paintings):
        unerased = with_glasses if (last := 0 < n == effort.paintings - 1) else None
        samples.compare(look, codes, unerased or frames, rounds.begin(f"draw {n}"), glasses=bool(unerased))
        appearance = AppearanceModes(samples, fitted, frames, small) if last and fitted.probes else None
        look = replace(look, decoder={**look.decoder, **fit.solved(rounds.begin(f"solve {n}"), appearance)})
    for coarser in (1.6, 2.5, 4) if effort.paintings > 1 else ():  # a long, lively film may have too much detail
        if len(look_to_bytes(look)) <= _MOST_BYTES:
            break
        look = replace(look, decoder={**look.decoder, **fit.solved(lambda _: report(1), appearance, coarser)})
    avatar = replace(avatar, look=look)
    return replace(avatar, appearance=appearance.encoder(avatar)) if appearance else avatar
