"""The avatar's body: sized to the bust and the person's height, and coloured to match their skin and clothes."""

from dataclasses import replace

import cv2
import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from ....capture.tracking.face_tracker import PersonMask
from ....scene.avatar import Look
from ....scene.body.figure import CAPS, JOINT_COUNT, UPPER_SLEEVES, Figure, bind_pose
from ....scene.body.joints import HEAD, KNEES, NECK, SHOULDERS, THIGHS
from ....scene.body.skeleton import in_parents, resting_body
from ....scene.face.landmarks import CHEEKS, FEATURES
from ....scene.mesh import smoothstep, unit, vertex_normals
from ....scene.observation import LANDMARK_COUNT
from ....scene.pose import RigidPose, to_vectors
from ...common.meshes import smooth_field, vertex_areas
from ...common.template import HEAD_JOINT_M, Garment, Part, Template
from ..frames.keyframe import Keyframe
from ..frames.masks import colour_likeness, usual_colour

_USUAL_HEIGHT_M, _HEIGHT_SPREAD_M, _STATED_SPREAD_M = 1.71, 0.05, 0.001
_BUST_SPREAD_M = 0.25  # for each vertex; neighbours repeat each other, so it is far more than any one's error
_PHOTO_END_M = (-0.365, -0.30)
_DARK_TROUSERS, _PALE_TROUSERS = np.array([[44.0, 52, 70], [112, 110, 106]])
_SHOES, _SOLES = np.array([[50.0, 46, 46], [205, 200, 192]])
_VIEWS = 8
_DOWN_THE_THIGH = np.linspace(0.25, 0.8, 8)[:, None, None]  # below a long top and a resting hand


def sized_figure(template: Template, rest: np.ndarray, height_m: float | None = None) -> Figure:
    """The uncoloured body that fits the bust `rest`, (V, 3). One camera cannot tell a height, so a user may give it."""
    count, mean = len(rest), np.r_[template.body_vertices, template.body_joints]
    on_torso, crown, sole = template.vertices_of(Part.TORSO), rest[:, 1].argmax(), mean[:, 1].argmin()
    seen = template.body_shapes[:, :count][:, on_torso].reshape(len(template.body_shapes), -1) / _BUST_SPREAD_M
    spread_m = _STATED_SPREAD_M if height_m else _HEIGHT_SPREAD_M
    short_m = (height_m or _USUAL_HEIGHT_M) - (rest[crown, 1] - mean[sole, 1])
    rows = np.c_[seen, -template.body_shapes[:, sole, 1] / spread_m]
    wanted = np.r_[(rest - template.vertices)[on_torso].ravel() / _BUST_SPREAD_M, short_m / spread_m]
    traits = np.linalg.solve(rows @ rows.T + np.eye(len(rows)), rows @ wanted)
    vertices, joints = np.split(mean + np.tensordot(traits, template.body_shapes, 1), [len(template.body_vertices)])

    # The bust is as it was filmed. What the shapes miss of it dies away down the body.
    misses = rest - template.vertices - (vertices - template.body_vertices)[:count]
    for arm in zip(SHOULDERS, UPPER_SLEEVES, CAPS, strict=True):
        # An outline moves only an arm's outer side, which would leave it thin or fat, so the arm moves as one.
        share = (template.body_weights * np.isin(template.body_bones, arm)).sum(1)[:count, None]
        misses += share * ((share * misses).sum(0) / share.sum() - misses)
    misses = _carried_down(template, misses, 0.35)
    near = KDTree(vertices).query(joints, 150)[1]
    joints = joints + misses[near].mean(1)
    joints[HEAD] = HEAD_JOINT_M
    joints[NECK] = template.body_joints[NECK]
    faces, order = _split(template)
    turned, fingers = bind_pose(joints, joints[JOINT_COUNT:].reshape(2, 5, 3), hinged=True)
    return Figure(
        vertices=(vertices + misses)[order].astype(np.float32),
        normals=_cloth_normals(template, vertices + misses)[order],
        faces=faces,
        colours=np.zeros((len(order), 4), np.uint8),
        bones=template.body_bones[order],
        weights=template.body_weights[order],
        joints=joints[:JOINT_COUNT].astype(np.float32),
        bind_vectors=to_vectors(in_parents(turned)),
        bind_fingers=fingers,
    )


def dressed(template: Template, look: Look, trousers: np.ndarray | None = None) -> Figure:
    """`look`'s figure in colour: the shirt continues the bust's texture, and the hands take the face's tone."""
    texels = (look.uvs * len(look.texture)).astype(int)
    seen = np.zeros((len(template.vertices), 3))
    seen[template.seams[1]] = cv2.GaussianBlur(look.texture, (0, 0), 2)[texels[:, 1], texels[:, 0]]
    x, heights_m, z = template.vertices.T
    # Cheeks are redder than hands, so all the face's skin that is like them has a say.
    face = seen[template.anchor_vertices[np.setdiff1d(np.arange(LANDMARK_COUNT), FEATURES), 0]]
    like = colour_likeness(face, np.median(seen[template.anchor_vertices[CHEEKS, 0]], axis=0)) + 1e-3
    skin = np.quantile(face, 0.55, axis=0, weights=like, method="inverted_cdf")
    cloth = template.vertices_of(Part.TORSO) * (heights_m < -0.24) * (z > -0.12) * (1.02 - colour_likeness(seen, skin))
    top = usual_colour(seen, cloth)
    if trousers is None:  # they were out of the picture, so they only have to go with the top
        trousers = _DARK_TROUSERS if np.abs(top - _DARK_TROUSERS).max() > 35 else _PALE_TROUSERS
    smooth = smooth_field(template.laplacian, np.full(len(seen), 0.6), seen)
    colours = top + _carried_down(template, smooth - top, 0.12)
    for garment, colour in {Garment.TROUSERS: trousers, Garment.HANDS: skin, Garment.SHOES: _SHOES}.items():
        colours[template.body_garment == garment] = colour
    colours[template.body_vertices[:, 1] < template.body_vertices[:, 1].min() + 0.014] = _SOLES
    photo = np.zeros(len(colours))
    photo[: len(x)] = 255 * smoothstep(*_PHOTO_END_M, heights_m)
    levels = np.c_[colours, photo].round().clip(0, 255).astype(np.uint8)
    return replace(look.figure, colours=levels[_split(template)[1]])


def _split(template: Template) -> tuple[np.ndarray, np.ndarray]:
    """The body's faces once the bust is cut along its UV seams, and the original index of each new vertex."""
    order = np.r_[template.seams[1], len(template.vertices) : len(template.body_vertices)]
    return np.unique(order, return_index=True)[1][template.body_faces].astype(np.int32), order


def _carried_down(template: Template, values: np.ndarray, fade_m: float) -> np.ndarray:
    """`values` on the bust, (V, channels), continued from its lower edge over the body, where they fade to zero."""
    edge = np.unique(template.body_faces[template.body_faces < len(values)])
    distances = np.linalg.norm(template.body_vertices[len(values) :, None] - template.body_vertices[edge], axis=2)
    shares = distances**-4 / (distances**-4).sum(1, keepdims=True)
    return np.r_[values, shares @ values[edge] * smoothstep(fade_m, 0, distances.min(1))[:, None]]


def _cloth_normals(template: Template, vertices: np.ndarray) -> np.ndarray:
    """Vertex normals, smoothed on the shirt so that it is lit as cloth and not as the body under it."""
    faces = np.r_[template.faces, template.body_faces]
    normals, areas = vertex_normals(vertices, faces), vertex_areas(vertices, faces)
    top = np.flatnonzero((template.body_garment == Garment.TOP) & (vertices[:, 1] < _PHOTO_END_M[1] + 0.05))
    near = np.exp(-cdist(vertices[top], vertices[top], "sqeuclidean") / 0.035**2)
    normals[top] = unit((near * (normals[top] @ normals[top].T > 0.3) * areas[top]) @ normals[top])
    return normals


def trousers_colour(figure: Figure, keyframes: list[Keyframe], heads: list[RigidPose]) -> np.ndarray | None:
    """The trousers' RGB, from 0 to 255; or None if the thighs are mostly out of the picture or hidden."""
    seen, segmenter = [], PersonMask()
    for index in np.linspace(0, len(keyframes) - 1, _VIEWS).astype(int):
        keyframe, head = keyframes[index], heads[index]
        joints = figure.skeleton.hung(resting_body(head, 0), head)[1]
        points = joints[THIGHS, :] + _DOWN_THE_THIGH * (joints[KNEES, :] - joints[THIGHS, :])
        camera = keyframe.source_camera
        shares = camera.project(points.reshape(-1, 3)) / (camera.width, camera.height)
        shares = shares[((shares >= 0) & (shares < 1)).all(1)]
        if len(shares):
            columns, rows = (shares * keyframe.overview.shape[1::-1]).astype(int).T
            seen += list(keyframe.overview[rows, columns][segmenter.of(keyframe.overview)[rows, columns] > 0.7])
    return np.median(seen, axis=0) if len(seen) >= 4 * _VIEWS else None
