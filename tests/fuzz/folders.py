"""Targets for settings, and for the folders that capture rigs make."""

import base64
import io

from PIL import Image
from visavis.capture.headset.ava256 import open_recording
from visavis.models.face.headset_reader import PICTURE_PX
from visavis.models.face.headset_views import READERS
from visavis.runtime.headset.settings import recall
from visavis.runtime.home.settings import Settings
from visavis.runtime.remembering import change_settings

from .cases import Target
from .containers import as_json, as_zip, in_turn, turns_in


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


def headset_recordings():
    Image.new("L", (8, 8), 90).save(file := io.BytesIO(), "PNG")
    pictures = as_zip({f"cam-left-mouth/{number:06}.png": file.getvalue() for number in (5, 6)})
    return [in_turn([b"seg_id frame_id\na 5\nb 6\n", pictures])]


def use_headset_recording(path):
    listed, *zipped = turns_in(path.read_bytes())
    (path.parent / "image").mkdir(exist_ok=True)
    (path.parent / "frame_list.csv").write_bytes(listed)
    (path.parent / "image/cam-left-mouth.zip").write_bytes(b"".join(zipped))
    with open_recording(path.parent)[0][2] as source:
        list(source.frames())


TARGETS = {
    "settings": Target("case.json", settings, use_settings),
    "ava-256-headset": Target("case.bin", headset_recordings, use_headset_recording),
}
