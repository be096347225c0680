"""Enrolment: from a video or a camera to an avatar."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import torch

from ..capture.sources import open_source
from ..models.face.fit import LatentFit, view_from_origin
from ..models.face.networks import decode_mesh, with_view
from ..models.face.sighting import align
from ..scene.avatar import DETAIL_SIZE, Avatar, Look
from ..scene.avatar_file import save_avatar
from ..scene.mesh import smoothstep, split_seams
from .base_texture import ATLAS_SIZE, Atlas, Average, complete_texture
from .detail import Samples, fit_detail
from .keyframes import Keyframe, collect_keyframes
from .latent import resting_landmarks, train_latent
from .outline import fit_outline
from .preview import advice, write_preview
from .shapes import ShapeSpace, eye_orbits, fit_shapes
from .template.value import Template, load_template
from .tracking import TrackedFrame, start_tracking
from .unwrap import Unwrapper, person_masks

Progress = Callable[[str, float], None]

LIVE_SECONDS = 20.0
_OUTLINE_VIEWS = 12
# Each stage's usual share of the time.
_STAGES = {"Tracking": 0.2, "Fitting the face": 0.2, "Training": 0.2, "Unwrapping": 0.25, "Painting": 0.15}


@dataclass(frozen=True, slots=True)
class Effort:
    keyframes: int
    steps: int


QUALITIES = {"default": Effort(keyframes=300, steps=1200), "best": Effort(keyframes=480, steps=6000)}


@dataclass(frozen=True, slots=True)
class EnrolmentResult:
    avatar_path: Path
    preview_path: Path
    notes: list[str]  # what to film next time for a better avatar


def enroll(
    source: str, out: Path, quality: str = "default", seconds: float | None = None, progress: Progress = lambda *_: None
) -> EnrolmentResult:
    """Enrol from `source` and write `out`, replacing it only at the very end, with a preview picture beside it."""
    template, effort = load_template(), QUALITIES[quality]
    with open_source(source) as opened:
        limit_s = seconds or (LIVE_SECONDS if opened.live else None)
        neutral = template.at_landmarks(template.vertices)
        keyframes = collect_keyframes(opened, neutral, effort.keyframes, limit_s, _stage(progress, "Tracking"))
    avatar, space = build_avatar(out.stem, keyframes, effort, progress)
    preview = out.with_name(out.name + ".png")
    write_preview(avatar, preview)
    save_avatar(avatar, out)
    progress("Done", 1.0)
    return EnrolmentResult(out, preview, advice(space, keyframes))


def _stage(progress: Progress, name: str) -> Callable[[float], None]:
    before = sum(list(_STAGES.values())[: list(_STAGES).index(name)])
    progress(name, before)
    return lambda share: progress(name, before + _STAGES[name] * min(share, 1))


def build_avatar(name: str, keyframes: list[Keyframe], effort: Effort, progress: Progress) -> tuple[Avatar, ShapeSpace]:
    template, report = load_template(), _stage(progress, "Fitting the face")
    frames = start_tracking(keyframes, template.at_landmarks(template.vertices))
    space = fit_shapes(template, frames, np.array([keyframe.stands_for for keyframe in keyframes]))
    report(0.4)
    masks = person_masks(keyframes)
    views = [
        (cv2.resize(masks[i], keyframes[i].image.shape[1::-1]), keyframes[i].camera, frames[i].head)
        for i in np.linspace(0, len(frames) - 1, _OUTLINE_VIEWS).astype(int)
    ]
    space.rest = fit_outline(template, space.rest, views)
    report(0.7)
    pictures = _small_pictures(template, space, keyframes, frames, masks)

    neutral = resting_landmarks(template, space)
    placed = [align(keyframe.landmarks, keyframe.source_camera, neutral) for keyframe in keyframes]
    aligned = np.array([points for points, _ in placed], np.float32)
    model = train_latent(template, space, aligned, pictures, effort.steps, _stage(progress, "Training"))

    basis = np.r_[np.tensordot(model.shapes, space.shapes, 1), space.view_shapes].astype(np.float16)
    mesh = {"view_range": space.view_range, "mesh_rest": space.rest, "mesh_basis": basis.reshape(len(basis), -1)}
    mesh |= eye_orbits(template, space.rest)
    landmarks = {"rest": template.at_landmarks(space.rest), "basis": template.at_landmarks(np.float32(basis))}
    landmarks |= {"neutral": neutral, "depth_bias": space.depth_bias}
    avatar = Avatar(name, _untextured_look(template, mesh), model.encoder, model.flow, landmarks, model.arkit)

    # Textures are unwrapped on the very meshes that driving will give, so that they line up when driven.
    report, fit, unwrapper = _stage(progress, "Unwrapping"), LatentFit(avatar), Unwrapper(template, ATLAS_SIZE)
    average, samples, codes = Average(), Samples(Atlas.of(template, DETAIL_SIZE), len(keyframes)), []
    weights = {key: torch.from_numpy(array).float() for key, array in mesh.items()}
    for index, keyframe in enumerate(keyframes):
        fitted = fit.fit(*placed[index])
        view = np.float32(view_from_origin(fitted.head))
        code = with_view(weights, torch.from_numpy(fitted.latent)[None], torch.from_numpy(view)[None])
        unwrapped = unwrapper.unwrap(keyframe, masks[index], decode_mesh(weights, code).numpy(), fitted.head)
        average.add(unwrapped)
        samples.set(index, unwrapped)
        codes.append(code[0].numpy())
        report(index / len(keyframes))
    unwrapper.release()

    report = _stage(progress, "Painting")
    texture = complete_texture(template, Atlas.of(template, ATLAS_SIZE), space.rest, average).round().clip(0, 255)
    report(0.3)
    detail = fit_detail(samples, texture, template.at_landmarks(template.vertices), landmarks["basis"], np.array(codes))
    look = replace(
        avatar.look, texture=np.uint8(texture), tiles=samples.tiles, decoder={**avatar.look.decoder, **detail}
    )
    return replace(avatar, look=look), space


def _small_pictures(
    template: Template,
    space: ShapeSpace,
    keyframes: list[Keyframe],
    frames: list[TrackedFrame],
    masks: list[np.ndarray],
) -> np.ndarray:
    """Each keyframe's face, unwrapped on its tracked mesh, as the VAE sees it: (frames, values)."""
    unwrapper = Unwrapper(template, 96)
    pictures = np.float32(
        [unwrapper.unwrap(keyframes[i], masks[i], space.mesh(i), frames[i].head) for i in range(len(frames))]
    ).reshape(len(frames), -1, 4)
    unwrapper.release()
    return pictures[:, (pictures[..., 3] > 0).mean(0) > 0.9, :3].reshape(len(frames), -1)


def _untextured_look(template: Template, mesh: dict[str, np.ndarray]) -> Look:
    faces, vertex, uv = split_seams(template.faces, template.face_uvs)
    basis = mesh["mesh_basis"].reshape(len(mesh["mesh_basis"]), -1, 3)[:, vertex]
    decoder = mesh | {key: mesh[key][vertex] for key in ("mesh_rest", "orbit_centres", "orbit_radii")}
    return Look(
        faces=faces,
        uvs=template.uvs[uv],
        texture=np.zeros((1, 1, 3), np.uint8),
        head_share=template.head_share[vertex],
        opacity=np.float32(smoothstep(-0.365, -0.30, template.vertices[vertex, 1])),
        neck=template.neck,
        tiles=np.zeros(0, np.int32),
        decoder=decoder | {"mesh_basis": basis.reshape(len(basis), -1)},
    )
