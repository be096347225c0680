"""Targets for the files that hold people: avatars, recordings, rigs and motion."""

import base64
import functools
import json
import struct
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from support.avatar import small_arrays, small_avatar
from support.gltf import HAIR, accessor, old_vrm, texture, vrm_doll
from support.motion import on_rig, walk
from visavis.capture.mocap.phones import COLUMNS, read_take
from visavis.models.face.arkit import ArkitMap
from visavis.runtime.call.call import introduce
from visavis.runtime.call.first_look import checked_look
from visavis.runtime.inputs.base import SourceClock
from visavis.runtime.inputs.webcam import DemoInput
from visavis.runtime.moment import at_rest
from visavis.runtime.session.playback import Playback
from visavis.runtime.stats import Stats
from visavis.scene.body.bvh import save_bvh
from visavis.scene.body.retarget import load_motion
from visavis.scene.character import Character, SpringSimulation
from visavis.scene.errors import VisavisError
from visavis.scene.face.crops import FaceCrop
from visavis.scene.gltf.document import MESHOPT, Document
from visavis.scene.gltf.expressions import read_map
from visavis.scene.gltf.reading import read_character
from visavis.scene.ink.slide_pictures import jpeg_of
from visavis.scene.presence import pack
from visavis.scene.storage.avatar_file import load_avatar, look_to_bytes
from visavis.scene.storage.containers import from_bytes, to_bytes
from visavis.training.motion.data import read_clips

from .cases import Target
from .containers import as_arrays, as_chunk, as_json, as_msgpack, as_npz, joined
from .ink import EDITS
from .mutation import Packed


def written(write, suffix):
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder, f"seed{suffix}"))
        return path.read_bytes()


def pose(look):
    rest = at_rest(0)
    moves = look.figure.bone_moves(rest.whole_body(), rest.head)
    if isinstance(look, Character):
        swinging = SpringSimulation(look.springs)
        moves = [swinging.moves(moves, time_s) for time_s in (0, 0.03)][-1]
    assert np.isfinite(moves).all()


@functools.cache
def demo_input():
    demo = DemoInput(SourceClock(False))
    seen = next(demo.samples(0, Stats())).seen
    picture = np.random.default_rng(0).integers(0, 255, (*seen.size[::-1], 3), np.uint8)
    return demo, replace(seen, face=FaceCrop.of(picture, seen.landmarks))


def use_look(path):
    data = path.read_bytes()
    pose(checked_look(data, introduce("a peer", data)))


def use_first_look(path):
    """As it is, and with its arrays packed again, which gets damage to them past xz's checksum."""
    data = path.read_bytes()
    with suppress(VisavisError):
        data = to_bytes(from_bytes(data, ""), rough=True)
    pose(checked_look(data, introduce("a peer", data, len(data)), first=True))


def first_looks():
    data = look_to_bytes(small_avatar().look, rough=True)
    return [data, as_arrays(from_bytes(data, "", rough=True))]


def use_avatar(path):
    avatar = load_avatar(path)
    pose(avatar.look)
    demo, seen = demo_input()
    presence = demo.solver(avatar).solve(seen)
    assert presence is None or np.isfinite(presence.face).all()
    mapping = ArkitMap(avatar)
    assert np.isfinite(mapping.weights(mapping.latent(np.full(52, 0.3, np.float32)))).all()


def looks():
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "doll.gltf")).write_text(json.dumps(dolls()[0]))
        character = read_character(path).character
    return [as_arrays(from_bytes(look_to_bytes(look), "")) for look in (small_avatar().look, character)]


def packets():
    rest = [at_rest(time_s) for time_s in (0.0, 0.04, 0.1)]
    return [pack(rest[0]), pack(replace(rest[1], body=rest[1].whole_body())), pack(rest[2])]


def recordings():
    facts = as_json({"name": "Zoë", "source_size": [640, 480], "on_floor": True})
    chunks = [as_chunk(b"LOOK", look_to_bytes(small_avatar().look)), as_chunk(b"PERS", facts)]
    chunks += [as_chunk(b"FACE", packet) for packet in packets()]
    chunks += [as_chunk(b"INKS", joined([bytes(4), as_msgpack(EDITS)])), as_chunk(b"OPUS", bytes(4) + b"\xf8\xff\xfe")]
    chunks += [as_chunk(b"SLID", joined([bytes(4), b"slide:ab:7\n", jpeg_of(np.zeros((9, 16, 3), np.uint8))]))]
    return [joined([b"VISAVREC\2\0\0\0", *chunks, as_chunk(b"DONE", b"")])]


def use_recording(path):
    playback = Playback([path])
    for time_s in np.linspace(0, playback.duration_s, 3).tolist():
        playback.wind_ink(time_s)
        assert all(np.isfinite(each.head.matrix()).all() for each in playback.at(time_s).values())


def dolls():
    new = vrm_doll(name="Doll", allowRedistribution=True)
    group = {"presetName": "blink", "binds": [{"mesh": 0, "index": 0, "weight": 90}]}
    group["materialValues"] = [{"materialName": "a", "propertyName": "_Color", "targetValue": [1, 0, 0, 1]}]
    springs = {"boneGroups": [{"bones": [HAIR], "stiffiness": 1, "gravityPower": 1, "colliderGroups": [0]}]}
    springs["colliderGroups"] = [{"node": 4, "colliders": [{"offset": {"x": 0.1}, "radius": 0.1}]}]
    toon = {"shader": "VRM/MToon", "floatProperties": {"_BlendMode": 1, "_OutlineWidthMode": 1, "_OutlineWidth": 1}}
    toon |= {"vectorProperties": {"_MainTex": [0, 0, 1, 1]}}
    toon |= {"textureProperties": {"_MainTex": 0, "_OutlineWidthTexture": 0}}
    old = old_vrm(blendShapeMaster={"blendShapeGroups": [group]}, secondaryAnimation=springs, materialProperties=[toon])
    for document in (new, old):
        primitive, material = document["meshes"][0]["primitives"][0], document["materials"][0]
        primitive["attributes"]["TEXCOORD_0"] = accessor(document, np.linspace((0, 0), (1, 1), 63))
        primitive["attributes"]["NORMAL"] = accessor(document, np.tile((0, 0, 1), (63, 1)))
        material["pbrMetallicRoughness"]["baseColorTexture"] = texture(document, np.full((2, 2, 3), 99))
        material["name"], document["nodes"][3]["rotation"], document["nodes"][2]["scale"] = "a", [0, 0, 0, 1], [1] * 3
    places = {"bufferView": 1, "componentType": 5121}
    new["accessors"][4]["sparse"] = {"count": 2, "indices": places, "values": {"bufferView": 0}}
    old["meshes"][0]["primitives"][0] |= {"mode": 5}
    return [new, old, {key: value for key, value in new.items() if key != "extensions"}]


def _glb(parts):
    text, data = parts
    body = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(data), b"BIN\0") + data
    return struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body


def rigged():
    seeds = []
    for document in dolls():
        first, *others = document["buffers"]
        data = base64.b64decode(first["uri"].partition(",")[2])
        seeds += [as_json(document), Packed(_glb, [as_json(document | {"buffers": [{}, *others]}), data])]
    return seeds


def packed_buffers():
    attributes = b"\xa0" + (b"\x03" + bytes(range(16)) + b"\x01\xc0\0\0\0\x09") * 2 + bytes(32)
    streams = [(attributes, "ATTRIBUTES", name) for name in ("NONE", "OCTAHEDRAL", "EXPONENTIAL")]
    streams += [(b"\xe1\xf0\x10\xfe\x0f" + bytes(24), "TRIANGLES", ""), (b"\xd1" + bytes(range(20)), "INDICES", "")]
    seeds = []
    for data, mode, name in streams:
        packing = {"buffer": 0, "byteLength": len(data), "count": 12, "byteStride": 4, "mode": mode, "filter": name}
        document = {"asset": {"version": "2.0"}, "buffers": [{}], "bufferViews": [{"extensions": {MESHOPT: packing}}]}
        seeds.append(Packed(_glb, [as_json(document | {"images": [{"bufferView": 0}]}), data]))
    return seeds


def use_packed_buffer(path):
    try:
        with np.errstate(all="ignore"):
            Document(path).picture(0)
    except Document.DAMAGE:  # `read_character` makes a message of these
        return


def bvh_files():
    clips = [on_rig(walk(0.1), "kinect", "along X"), on_rig(walk(0.1), shifting=True)]
    return [written(lambda path, clip=clip: save_bvh(path, clip), ".bvh") for clip in clips]


def use_bvh(path):
    motion = load_motion(path)
    assert np.isfinite(motion.rotations).all() and np.isfinite(motion.hips).all()


def motion_sets():
    cmu = as_npz(
        rot_delta=np.ones((57, 50), "i2"), root_delta=np.ones((3, 50), "i2"), offsets=np.ones((19, 3)),
        clip_name=["a"], clip_source_hz=[120], clip_description=["b"], clip_bounds=[0, 50],
    )  # fmt: skip
    return [as_npz(poses=np.zeros((20, 66), "f4"), trans=np.ones((20, 3)), mocap_framerate=10.0), cmu]


def takes():
    rows = [["Timecode", "BlendShapeCount", *COLUMNS]]
    rows += [[f"23:59:59:{frame}.250", "61", *["0.25"] * len(COLUMNS)] for frame in (57, 58, 59)]
    return ["\r\n".join(map(between.join, rows)).encode() for between in ",;"]


def use_take(path):
    take = read_take(path)
    assert np.isfinite(take.weights).all() and (np.diff(take.times_s) >= 0).all()


_MAP = b'[expressions]\njawOpen = "a"\nblink = {a = 0.5, b = 1}\n[bones]\nhead = "n"\n'
TARGETS = {
    "avatar": Target("case.avatar", lambda: [as_arrays(small_arrays())], use_avatar),
    "first-look": Target("case.look", first_looks, use_first_look),
    "look": Target("case.look", looks, use_look),
    "recording": Target("case.rec", recordings, use_recording),
    "gltf": Target("case.vrm", rigged, lambda path: pose(read_character(path).character)),
    "meshopt": Target("case.glb", packed_buffers, use_packed_buffer),
    "name-map": Target("case.map.toml", lambda: [_MAP], lambda path: read_map(path, {"a", "b"}, ["n"])),
    "bvh": Target("case.bvh", bvh_files, use_bvh),
    "motion-set": Target("case.npz", motion_sets, lambda path: list(read_clips(path.parent))),
    "take": Target("case.csv", takes, use_take),
}
