"""Moves tracked meshes onto the pixels, with optical flow from a render of each to its frame.

Landmarks say little about cheeks, glasses, teeth or hair. Textures averaged over meshes that slide there are blurred.
"""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np
import scipy.sparse
from OpenGL import GL

from ....render.gl.objects import SOLID_FRAGMENT, SOLID_VERTEX, Mesh, Program, Target, Texture, release_all
from ....scene.camera import Camera
from ....scene.mesh import smoothstep
from ....scene.pose import RigidPose
from ....scene.progress import Report
from ...common.meshes import adjacency
from ...common.template import EYES, TEETH, Part, Template
from ..geometry.mesh_decoder import MeshDecoder
from .atlas import Atlas, PosedFrame, averaged

_SIZE, _SPAN_M = 256, 0.25
_REFERENCE_SIZE, _REFERENCE_FRAMES = 512, 48
_LARGEST_MOVE_M = 0.005
_SHAPE_RIDGE_M = 0.0015
_FRAGMENT = "uniform sampler2D picture;" + SOLID_FRAGMENT % "colour = texture(picture, facing.xy);"  # UVs go as normals


def align_to_pixels(
    mesh: MeshDecoder, codes: np.ndarray, frames: list[PosedFrame], rounds: int, progress: Report
) -> tuple[MeshDecoder, list[PosedFrame]]:
    """The decoder refitted to as much of the flow as `codes` predict, and `frames` with vertices on their pixels."""
    template, heads = mesh.template, [frame.head for frame in frames]
    sights = np.array([head.rotation[2] for head in heads], np.float32)[:, None]
    moves = np.zeros((len(frames), *mesh.rest.shape), np.float32)
    trust, at_landmarks = np.empty(moves.shape[:2], np.float32), template.at_landmarks(mesh.basis)

    def posed() -> list[PosedFrame]:
        return [replace(frame, vertices=each) for frame, each in zip(frames, mesh.meshes(codes, moves), strict=True)]

    for done in range(rounds):
        for index, (more, confidence) in enumerate(_flows(template, posed())):
            moves[index] += more
            trust[index] = confidence
            progress((done + index / len(frames)) / rounds)
        still, shapes = _regress_moves(moves, trust, heads, codes, at_landmarks)
        mesh = replace(mesh, rest=mesh.rest + still, basis=mesh.basis + shapes)
        moves -= still + np.tensordot(codes, shapes, 1)
        moves -= (moves * sights).sum(-1, keepdims=True) * sights
    return mesh, posed()


def refit_mesh(mesh: MeshDecoder, codes: np.ndarray, heads: list[RigidPose], frames: list[PosedFrame]) -> MeshDecoder:
    """The decoder refitted so that, given `codes` and `heads`, it best reproduces the meshes of `frames`."""
    moves, free = -mesh.meshes(codes), _freedom(mesh.template)[:, None]
    for move, head, frame in zip(moves, heads, frames, strict=True):
        move += (head.inverse() @ frame.head).apply(frame.vertices)
        move[:] = free * (move @ head.rotation[:2].T @ head.rotation[:2])
    trust = np.full(moves.shape[:2], 0.5, np.float32)
    still, shapes = _regress_moves(moves, trust, heads, codes, mesh.template.at_landmarks(mesh.basis))
    return replace(mesh, rest=mesh.rest + still, basis=mesh.basis + shapes)


def _freedom(template: Template) -> np.ndarray:
    """How much, (V,) from 0 to 1, optical flow may move each vertex. Only the face moves."""
    _, height, depth = template.vertices.T
    face = smoothstep(-0.1, -0.07, depth) * smoothstep(-0.145, -0.125, height) * smoothstep(0.11, 0.09, height)
    return face * template.vertices_of(Part.SKIN, Part.SOCKETS, Part.MOUTH, *EYES, *TEETH)


def _flows(template: Template, frames: list[PosedFrame]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each frame, every vertex's move onto its pixels, (V, 3) in the head's frame, and its confidence, (V,)."""
    faces, vertex, uv = template.seams
    colour, _, enough = averaged(template, frames, _REFERENCE_FRAMES, _REFERENCE_SIZE, lambda _: None).result()
    texture = Texture(Atlas.of(template, _REFERENCE_SIZE).padded(np.dstack([colour, 255 * enough])).round())
    mesh, target = Mesh(faces, template.vertices[vertex], template.uvs[uv]), Target((_SIZE, _SIZE))
    program, dis = Program(SOLID_VERTEX, _FRAGMENT), cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    dis.setFinestScale(0)
    dis.setPatchSize(12)
    dis.setPatchStride(6)
    dis.setVariationalRefinementIterations(3)
    near = adjacency(template.faces, len(template.vertices)) + scipy.sparse.eye_array(len(template.vertices))
    blur, free = (scipy.sparse.diags_array(1 / near.sum(1)) @ near).astype(np.float32), _freedom(template)
    rigid = [np.flatnonzero(template.vertices_of(part)) for part in (*EYES, *TEETH)]
    for frame in frames:
        (camera, real), (posed, facing) = _grey_face(frame), frame.in_room(template)
        mesh.write(0, posed[vertex])
        target.begin()
        program.use(clip=camera.clip_matrix(), picture=texture)
        GL.glEnable(GL.GL_CULL_FACE)
        mesh.draw()
        GL.glDisable(GL.GL_CULL_FACE)
        render = np.ascontiguousarray(target.read())
        known = (render[..., 3] > 250).astype(np.float32)
        # Slow changes of brightness are light, not motion.
        change = known * (cv2.cvtColor(render, cv2.COLOR_RGBA2GRAY) - real.astype(np.float32))
        change -= known * cv2.blur(change, (31, 31)) / (cv2.blur(known, (31, 31)) + 1e-3)
        flow = dis.calc((real + change).round().clip(0, 255).astype(np.uint8), real, np.empty(0, np.float32))

        pixels = (camera.project(posed) - 0.5).astype(np.float32)[None]
        found = cv2.remap(np.dstack([flow, cv2.erode(known, np.ones((5, 5)))]), pixels, None, cv2.INTER_LINEAR)[0]
        trust = found[:, 2] * smoothstep(0.1, 0.4, facing)
        moves = (found[:, :2] * (1, -1) * -posed[:, 2:] / camera.focal_px).clip(-_LARGEST_MOVE_M, _LARGEST_MOVE_M)
        spread = blur @ (blur @ np.c_[moves * trust[:, None], trust])
        moves = spread[:, :2] / (spread[:, 2:] + 0.05)
        for part in rigid:  # eyeballs and teeth move rigidly, as their centres do
            middle = trust[part] * facing[part].clip(0) ** 12
            moves[part] = middle @ moves[part] / (middle.sum() + 0.01)
        yield (moves * free[:, None]) @ frame.head.rotation[:2], spread[:, 2]
    release_all(mesh, texture, target, program)


def _grey_face(frame: PosedFrame) -> tuple[Camera, np.ndarray]:
    """A camera cropped to the frame's face at a fixed size, and its picture in grey."""
    keyframe, head, zoom = frame.keyframe, frame.head, _SIZE / _SPAN_M / frame.px_per_m()
    left, top = keyframe.camera.project(head.apply(np.array([0, -0.02, -0.015]))) - _SIZE / 2 / zoom
    grey = cv2.cvtColor(keyframe.image, cv2.COLOR_RGB2GRAY)
    if zoom < 0.8:
        grey = cv2.GaussianBlur(grey, (0, 0), 0.35 / zoom)
    place = np.array([[zoom, 0, (0.5 - left) * zoom - 0.5], [0, zoom, (0.5 - top) * zoom - 0.5]])
    grey = cv2.warpAffine(grey, place, (_SIZE, _SIZE), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    return keyframe.camera.cropped(left, top, _SIZE, _SIZE, zoom), grey


def _regress_moves(
    moves: np.ndarray, trust: np.ndarray, heads: list[RigidPose], codes: np.ndarray, landmark_basis: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Regress the vertices' `moves` on the `codes`. Gives the change of the resting mesh, (V, 3), and of each shape."""
    # A move is seen only across the line of sight, so frames from different sides give its depth.
    across = np.array([head.rotation[:2].T @ head.rotation[:2] for head in heads], np.float32)
    # If the head hardly turned, the flow's noise would pass for depth.
    ridge_of_depth = 0.01 + 0.1 * smoothstep(0.03, 0.005, np.var([head.rotation[2] for head in heads], 0).sum())
    system = np.tensordot(trust, across, (0, 0)) + ridge_of_depth * len(heads) * np.eye(3)
    still = np.linalg.solve(system, np.einsum("nv,nvi->vi", trust, moves)[..., None])[..., 0]
    left = (moves - still.astype(np.float32) @ across).reshape(len(moves), -1)
    # The ridge is on how far the landmarks move, so expressions that the video hardly showed keep their shape.
    flat = landmark_basis.reshape(len(landmark_basis), -1).astype(np.float64)
    inputs, ridge = np.c_[codes, np.ones(len(codes))], np.zeros((len(flat) + 1,) * 2)
    ridge[:-1, :-1] = np.linalg.inv(flat @ flat.T + np.diag(np.r_[np.full(len(flat) - 2, 1e-6), 0.01, 0.01]))
    change = np.linalg.solve(inputs.T @ inputs + _SHAPE_RIDGE_M**2 * len(codes) * ridge, inputs.T).astype("f4") @ left
    change = change.reshape(len(change), -1, 3)
    return (still + change[-1]).astype(np.float32), change[:-1]
