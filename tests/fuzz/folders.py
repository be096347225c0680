"""Targets for settings, photos, and the folders that capture rigs make."""

import base64
import io
from contextlib import closing
from itertools import zip_longest

import numpy as np
from PIL import ExifTags, Image, ImageCms
from visavis.capture.headset.datasets import open_recording
from visavis.capture.video.photos import focal_per_diagonal, load_still
from visavis.models.headset.reader import PICTURE_PX, READERS
from visavis.runtime.inputs.headset import recall
from visavis.runtime.paths import change_settings
from visavis.runtime.ui.home_choices import Settings
from visavis.training.enrolment.multiview.capture import Capture

from .cases import Target
from .containers import as_json, as_zip, in_turn, joined, turns_in


def settings():
    home = {"name": "Zoë", "opened_avatars": ["a.avatar"], "source": "video", "map_port": True}
    camera = {"crop": {"x": 0.5, "size": 0.9, "degrees": 10.0, "flip": True}}
    calibrated = {"rest": base64.b64encode(bytes(PICTURE_PX[0] ** 2)).decode()}
    calibrated["correction"] = [0.5] * READERS[0].readings ** 2
    return [as_json(home), as_json({"left_eye": {"0": camera | calibrated}, "mouth": {"1": camera}})]


def use_settings(path):
    if b"crop" in path.read_bytes():
        recall(path, 0, "0").fitting(0)
    else:
        change_settings(path, Settings, lambda stored: stored.update(name="Zoë"))


def picture(kind, mode="L", **options):
    Image.new(mode, (8, 8), 90).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def photos():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 26
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    turned = [picture(kind, "RGB", exif=exif, icc_profile=profile) for kind in ("JPEG", "WEBP", "PNG", "HEIF", "AVIF")]
    return [*turned, picture("TIFF", "F"), picture("PNG", "I;16"), picture("GIF"), picture("JPEG", "CMYK")]


def use_photo(path):
    assert load_still(path, 64).shape[2] == 4
    focal_per_diagonal(path)


def folder_target(files, use):
    """The case holds these files one after another."""

    def unpack(path):
        for name, data in zip_longest(files, turns_in(path.read_bytes())[: len(files)], fillvalue=b""):
            (path.parent / name).parent.mkdir(parents=True, exist_ok=True)
            (path.parent / name).write_bytes(data)
        use(path.parent)

    return Target("case.bin", lambda: [in_turn(list(files.values()))], unpack)


def use_headset_recording(folder):
    with open_recording(folder)[0][2] as source:
        list(source.frames())


def use_capture(folder):
    with closing(Capture(folder)) as capture:
        for moment in capture.moments:
            assert np.isfinite(capture.mesh(moment)[capture.topology.faces]).all()
            if capture.has(capture.layout.poses, moment):
                capture.head(moment)
            if capture.has(capture.layout.textures, moment):
                capture.picture(capture.layout.textures, moment)


_MESH = np.array([[0, 0, 0], [100, 0, 0], [0, 250, 0]], "<f4")
_OBJ = b"v 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\nvt 1 0\nvt 0 1\nf 1/1 2/2 3/3\n"
_POSE = b"1 0 0 5\n0 1 0 6\n0 0 1 900\n"
_PLY = b"ply\nformat %b 1.0\nelement vertex 3\nproperty float x\nproperty float y\nproperty float z\nend_header\n"
_PLYS = {
    "000005.ply": joined([_PLY % b"binary_little_endian", _MESH.tobytes()]),
    "000006.ply": _PLY % b"ascii" + b"0 0 0\n100 0 0\n0 250 0\n",
}
_CAMERA = {
    "cameraId": "1",
    "K": [[900, 0, 0], [0, 900, 0], [4, 4, 1]],
    "T": np.eye(4).tolist(),
    "distortion": [0.0] * 4,
}
_LIST = b"seg_id frame_id\na 5\nb 6\n"
_HEADSET = {"frame_list.csv": _LIST, "image/cam-left-mouth.zip": as_zip({"a/000005.png": picture("PNG")})}
_MULTIFACE = {
    "KRT": b"400002\n900 0 4\n0 900 4\n0 0 1\n0 0 0 0 0\n" + _POSE,
    "frame_list.txt": b"a 000005\n",
    "tracked_mesh/a/000005.bin": _MESH.tobytes(),
    "tracked_mesh/a/000005.obj": _OBJ,
    "tracked_mesh/a/000005_transform.txt": _POSE,
    "unwrapped_uv_1024/a/average/000005.png": picture("PNG"),
}
_AVA_256 = {
    "camera_calibration.json": as_json({"KRT": [_CAMERA]}),
    "frame_list.csv": _LIST,
    "face_topology.obj": _OBJ,
    "kinematic_tracking/registration_vertices.zip": as_zip(_PLYS),
    "head_pose/head_pose.zip": as_zip({"000005.txt": _POSE}),
    "uv_image/color.zip": as_zip({"color/000005.png": picture("PNG")}),
}
TARGETS = {
    "settings": Target("case.json", settings, use_settings),
    "photo": Target("case.jpg", photos, use_photo),
    "ava-256-headset": folder_target(_HEADSET, use_headset_recording),
    "ava-256": folder_target(_AVA_256, use_capture),
    "multiface": folder_target(_MULTIFACE, use_capture),
}
