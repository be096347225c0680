"""A shipped avatar's face, and what a camera would see of it."""

import numpy as np
from visavis.models.face.decoder import FaceDecoder
from visavis.render.avatars.avatar import BACKGROUND, AvatarRenderer
from visavis.render.gl.context import make_headless_current
from visavis.render.gl.objects import Target
from visavis.scene.camera import Camera, view_direction
from visavis.scene.face.arkit import ARKIT_NAMES
from visavis.scene.observation import Observation
from visavis.scene.pose import RigidPose, from_vectors
from visavis.scene.presence import NO_APPEARANCE
from visavis.scene.storage.avatar_file import load_avatar
from visavis.scene.storage.files import asset

LEE = load_avatar(asset("lee.avatar"))
HEAD = RigidPose(from_vectors([0.1, -0.2, 0.05]), np.array([0.05, -0.03, -0.6]))
CAMERA = Camera.of_source(960, 720)


def weights(**named):
    return np.array([named.get(name, 0) for name in ARKIT_NAMES], np.float32)


def face(avatar, latent):
    """The aligned landmarks that the tracker would give for `latent`."""
    return avatar.landmarks["neutral"] + np.tensordot(latent, avatar.landmarks["basis"][:32], 1)


def filmed(points, head=HEAD, time_s=0.0):
    room = head.apply(points)
    depth = (room[:, 2].mean() - room[:, 2]) * CAMERA.focal_px / -room[:, 2].mean()
    return Observation(time_s, (CAMERA.width, CAMERA.height), np.c_[CAMERA.project(room), depth].astype(np.float32))


def drawn(avatar, latent, head=HEAD, appearance=NO_APPEARANCE):
    make_headless_current()
    renderer, target = AvatarRenderer(avatar.look), Target((CAMERA.width, CAMERA.height))
    target.begin(BACKGROUND)
    renderer.draw(FaceDecoder(avatar.look).decode(latent, view_direction(head), None, appearance), head, CAMERA)
    picture = np.ascontiguousarray(target.read()[..., :3])
    renderer.release()
    target.release()
    return picture
