"""The part of a studio subject's face that is scored, and how far another mesh is from it."""

from pathlib import Path

import cv2
import numpy as np

from ...scene.camera import Camera
from ...scene.landmarks import OVAL
from ...scene.pose import RigidPose, fit_similarity, rotation_from_vector
from ..surface import nearest_places
from .head import StudioHead, read_arrays

_SAMPLES, _STEPS = 1500, 4


class FaceRegion:
    """The skin inside the tracker's outline of the face: forehead to chin, and cheek to cheek."""

    def __init__(self, head: StudioHead, folder: Path) -> None:
        anchors = read_arrays(folder / "mediapipe478_on_ict.npz")
        self._corners, self._mix = anchors["vertex_index"], anchors["barycentric"][..., None]
        faces, outline = head.faces[head.part("face")], self.landmarks(head.rest)[OVAL].astype(np.float32)
        a, b, c = head.rest[faces.T]
        middles, flat = (a + b + c) / 3, np.ascontiguousarray(outline[:, :2])
        inside = np.array([cv2.pointPolygonTest(flat, point, False) > 0 for point in middles[:, :2].tolist()])
        inside &= middles[:, 2] > outline[:, 2].min()
        areas = np.linalg.norm(np.cross(b - a, c - a), axis=1)[inside].astype(np.float64)
        self._faces = faces[inside]
        self._samples = np.random.default_rng(0).choice(self._faces, _SAMPLES, p=areas / areas.sum())

    def landmarks(self, truth: np.ndarray) -> np.ndarray:
        return (truth[self._corners] * self._mix).sum(1)

    def mask(self, truth: np.ndarray, camera: Camera) -> np.ndarray:
        """The pixels, (height, width) bool, of the region of the mesh `truth`, with the eyes and mouth inside it."""
        mask = np.zeros((camera.height, camera.width), np.uint8)
        for triangle in (16 * camera.project(truth[self._faces]) - 8).round().astype(np.int32):
            cv2.fillConvexPoly(mask, triangle, 1, shift=4)
        outlines = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        return cv2.drawContours(mask, outlines, -1, 1, cv2.FILLED) > 0

    def aligned(
        self, vertices: np.ndarray, faces: np.ndarray, landmarks: np.ndarray, truth: np.ndarray
    ) -> tuple[RigidPose, float, np.ndarray]:
        """The pose and scale that bring a mesh nearest `truth`, starting from its `landmarks`; and the distances left.

        Those are in metres, from points spread evenly over the true region to the nearest point of the mesh.
        """
        points = truth[self._samples].mean(1)
        pose, scale = fit_similarity(landmarks.astype(np.float64), self.landmarks(truth), np.ones(len(landmarks)))
        for _ in range(_STEPS):
            moved = pose.apply(scale * vertices)
            places = nearest_places(moved, faces, points)
            near, (a, b, c) = places.read(moved), moved[places.corners.T]
            normals = np.cross(b - a, c - a)
            normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-20
            rows = np.c_[np.cross(near, normals), normals, (near * normals).sum(1)]
            step = np.linalg.lstsq(rows, ((points - near) * normals).sum(1))[0]
            grown = RigidPose(pose.rotation, (1 + step[6]) * pose.position)
            pose, scale = RigidPose(rotation_from_vector(step[:3]), step[3:6]) @ grown, (1 + step[6]) * scale
        moved = pose.apply(scale * vertices)
        return pose, scale, np.linalg.norm(nearest_places(moved, faces, points).read(moved) - points, axis=1)
