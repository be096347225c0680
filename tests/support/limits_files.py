"""For each of docs/limits.md's rows about files: the constant, and how to offer a file of a given measure."""

import io
import json
import struct
import zipfile
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from fuzz.people import packets
from PIL import Image
from visavis.capture.headset.datasets import open_recording
from visavis.capture.headset.pictures import decode_picture
from visavis.capture.mocap.phones import read_take
from visavis.capture.sources import open_file
from visavis.capture.video.photos import load_still, photo_paths
from visavis.capture.video.slides import Slides
from visavis.models.ink.handwriting import Handwriting
from visavis.models.ink.tracing import centre_lines
from visavis.runtime import Options, Playback, export
from visavis.runtime.cli import glyphs as glyph_commands
from visavis.runtime.cli import motion as motion_commands
from visavis.runtime.cli import parse
from visavis.runtime.paths import read_settings
from visavis.scene.body.bvh import load_bvh, parse_bvh
from visavis.scene.errors import VisavisError
from visavis.scene.gltf.expressions import read_map
from visavis.scene.gltf.reading import read_character
from visavis.scene.ink.datasets import load_set
from visavis.scene.ink.files import load_ink
from visavis.scene.storage.avatar_file import avatar_from_bytes, load_avatar, look_to_bytes
from visavis.scene.storage.containers import chunk, to_bytes
from visavis.scene.storage.recording import load_recording
from visavis.training.common.rig_formats import parse_krt, parse_topology

from support.avatar import small_arrays, small_avatar
from support.gltf import HAIR, doll, texture, vrm_doll
from support.ink_files import INKML, SVG
from support.pdf import numbered, write_pdf


@dataclass(frozen=True)
class Limit:
    constant: str  # module:name, or module:name:key
    offer: Callable[[int], object]  # raises if input of that measure is turned away
    words: str = ""  # of the refusal. Without any, the limit itself must be let in, which shows the cause as well.
    lowered: int | None = None  # tried at this in place of the real value, which would take too long to make
    step: int = 1  # how far past it to go


def file(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(name)


def sparse(name, size, start=b""):
    with (path := file(name, start)).open("r+b") as opened:
        opened.truncate(size)
    return path


def claiming(name, member, size):
    """A zip file whose directory gives its one member this size."""
    with zipfile.ZipFile(name, "w") as archive:
        archive.writestr(member, b"")
        archive.getinfo(member).file_size = size
    return Path(name)


def png(width, height):
    Image.new("1", (width, height)).save(packed := io.BytesIO(), "PNG")
    return packed.getvalue()


def avatar(key, shape, count):
    avatar_from_bytes(to_bytes(small_arrays() | {key: np.zeros(shape(count), small_arrays()[key].dtype)}), "a")


def avatar_size(key, name, shape):
    return Limit(f"scene.storage.avatar_file:SIZE_LIMITS:{name}", partial(avatar, key, shape), f"too large: {key}")


def recording(*chunks, people=1, name="Ada"):
    look, facts = look_to_bytes(small_avatar().look), json.dumps({"name": name, "source_size": [64, 64]}).encode()
    each = ((b"LOOK", look), (b"PERS", facts), (b"FACE", packets()[0]))
    opening = (chunk(kind, number, body) for number in range(people) for kind, body in each)
    return file("a.rec", b"".join([b"VISAVREC\1\0\0\0", *opening, *chunks]))


def exported(frames):
    last = chunk(b"FACE", 0, struct.pack("<I", frames * 1000 // 30 + 1) + packets()[0][4:])
    export(recording(last), "a.bvh")


def rigged(change, make=doll):
    def offer(count):
        change(document := make(), count)
        read_character(file("a.gltf", json.dumps(document)))

    return offer


def primitives(document):
    return document["meshes"][0]["primitives"]


def triangles(document, count):
    document["accessors"].append({"count": 3 * count, "type": "SCALAR", "componentType": 5121})
    primitives(document)[0]["indices"] = len(document["accessors"]) - 1


def materials(document, count):
    document["materials"] *= count
    primitives(document)[:] = [primitives(document)[0] | {"material": n, "targets": []} for n in range(count)]


def nested(document, count):
    first = len(document["nodes"])
    document["nodes"] += [*({"children": [first + n + 1]} for n in range(count)), {}]


def springs(document, count):
    first = len(document["nodes"])
    document["nodes"] += [{}] * count
    chains = [{"joints": [{"node": first + n}, {"node": HAIR}]} for n in range(count)]
    document["extensions"]["VRMC_springBone"]["springs"] = chains


def colliders(document, count):
    document["extensions"]["VRMC_springBone"]["colliders"] *= count


def textured(document, width):
    document["materials"][0]["pbrMetallicRoughness"]["baseColorTexture"] = texture(document, np.zeros((1, width)))


def bvh(inside="", frames=1, frame_s=0.1):
    root = f"ROOT a\n{{ OFFSET 0 0 0 CHANNELS 1 Xposition {inside} }}"
    parse_bvh(f"HIERARCHY {root} MOTION Frames: {frames} Frame Time: {frame_s}\n0")


def svg(body):
    load_ink(file("a.svg", SVG.format(body)))


def inkml(body):
    load_ink(file("a.inkml", INKML.format(body)))


def multiplied(count):
    svg(f'<g id="g">{"<g/>" * 1000}</g>' + '<use href="#g"/>' * (count // 1000))


def traced(step, count):
    """A picture of `count` pixels of line, in pieces that are `step` apart."""
    mask = np.zeros((1400, 1400), bool)
    mask[::2] = np.arange(1400) % step < step - 2
    mask.flat[np.flatnonzero(mask)[count:]] = False
    centre_lines(mask)


def glyphs(count):
    drawings = file("a.ndjson", '{"word":"a","drawing":[[[1,2],[3,4]]]}\n' * count)
    glyph_commands.interpolate(parse(["ink", "interpolate", str(drawings), "-o", "a.svg"]))


def headset_picture(side):
    if decode_picture(png(side, 1), ("PNG",)) is None:
        raise VisavisError("dropped")


def headset_list(size):
    file("image/cam-left-mouth.zip", b"")
    open_recording(sparse("frame_list.csv", size).parent)


def topology(vertices, triangles):
    parse_topology("v\n" * vertices + "vt 0 0\n" + "f 1/1 1/1 1/1\n" * triangles, "a")


_KRT = "a 9 0 0 0 9 0 0 0 1 0 0 0 0 0 1 0 0 0 0 1 0 0 0 0 1 0 "
_JOINT = "JOINT b\n{ OFFSET 0 0 0 "
LIMITS = {
    "An avatar or a look, as stored and as unpacked": Limit(
        "scene.storage.containers:MAX_AVATAR_BYTES",
        lambda n: load_avatar(sparse("a.avatar", n, to_bytes({}))),
        "the limit",
    ),
    "A bust's vertices": avatar_size("look.uvs", "vertices", lambda n: (n, 2)),
    "A bust's triangles": avatar_size("look.faces", "faces", lambda n: (n, 3)),
    "The vertices of bust and body": avatar_size("figure.vertices", "skinned", lambda n: (n, 3)),
    "The body's triangles": avatar_size("figure.faces", "body_faces", lambda n: (n, 3)),
    "The vertices of hair and clothes": avatar_size("shells.vertices", "shell_vertices", lambda n: (n, 3)),
    "Their triangles": avatar_size("shells.faces", "shell_faces", lambda n: (n, 3)),
    "Their picture, as stored": avatar_size("shells.picture_bytes", "shell_bytes", lambda n: n),
    "An avatar's texture, a side": avatar_size("look.texture", "side", lambda n: (n, n, 3)),
    "Any number in an avatar": Limit(
        "scene.storage.containers:_LARGEST_VALUE",
        lambda n: avatar_from_bytes(to_bytes(small_arrays() | {"look.uvs": np.full((6, 2), n, "f4")}), "a"),
    ),
    "An avatar's name, in UTF-8": avatar_size("person.name", "name", lambda n: n),
    "People in a recording": Limit("scene.storage.recording:MAX_PEOPLE", lambda n: load_recording(recording(people=n))),
    "People in `view`": Limit("runtime.session.playback:MAX_PEOPLE", lambda n: Playback([recording()] * n)),
    "Packets in a recording: 92 hours of one person": Limit(
        "scene.storage.recording:MAX_PACKETS",
        lambda n: load_recording(recording(chunk(b"FACE", 0, packets()[0]) * (n - 1))),
        lowered=100,
    ),
    "A chunk of a recording or an `.ink` file": Limit(
        "scene.storage.containers:MAX_CHUNK_BYTES",
        lambda n: load_recording(recording(chunk(b"MORE", 0, b"a" * n))),
        lowered=99_999,
    ),
    "A recorded name": Limit(
        "scene.storage.recording:MAX_NAME_LENGTH", lambda n: load_recording(recording(name="a" * n))
    ),
    "A recorded frame of sound": Limit(
        "scene.storage.recording:MAX_SOUND_BYTES", lambda n: load_recording(recording(chunk(b"OPUS", 0, bytes(4 + n))))
    ),
    "Frames exported as BVH, CSV or glTF": Limit("runtime.session.export:MAX_FRAMES", exported, "are exported"),
    "A glTF file with all that it points to": Limit(
        "scene.gltf.document:MAX_FILE_BYTES", lambda n: read_character(sparse("a.glb", n)), "the limit"
    ),
    "Its JSON": Limit("scene.gltf.document:MAX_JSON_BYTES", lambda n: read_character(sparse("a.gltf", n)), "JSON is"),
    "Numbers in its accessors": Limit(
        "scene.gltf.document:MAX_VALUES", rigged(lambda d, n: d["accessors"][3].update(count=n // 16 + 1)), "numbers"
    ),
    "Its vertices": Limit(
        "scene.character:MAX_VERTICES", rigged(lambda d, n: d["accessors"][0].update(count=n)), "vertices, which"
    ),
    "Its triangles": Limit("scene.character:MAX_FACES", rigged(triangles), "triangles, which"),
    "Its morphs": Limit(
        "scene.gltf.meshes:MAX_MORPHS",
        rigged(lambda d, n: primitives(d)[0].update(targets=[{"POSITION": 4}] * n)),
        "morphs, which",
    ),
    "Its expressions, times the vertices that they move": Limit(
        "scene.gltf.expressions:MAX_MOVES", rigged(lambda d, n: None), "expressions move", lowered=11
    ),
    "Its nodes": Limit("scene.gltf.document:MAX_NODES", rigged(lambda d, n: d.update(nodes=[{}] * n)), "nodes, which"),
    "Their nesting": Limit("scene.gltf.document:MAX_DEPTH", rigged(nested), "nest deeper"),
    "Its materials": Limit("scene.character:MAX_MATERIALS", rigged(materials), "materials, which"),
    "Its spring bones": Limit("scene.character:MAX_SPRINGS", rigged(springs, vrm_doll), "spring bones"),
    "Its colliders": Limit("scene.character:MAX_COLLIDERS", rigged(colliders, vrm_doll)),
    "One of its textures, a side": Limit("scene.gltf.materials:MAX_SOURCE_SIDE", rigged(textured), "its textures"),
    "All its textures": Limit("scene.gltf.materials:MAX_SOURCE_PIXELS", rigged(textured), "its textures", lowered=100),
    "Its map of names": Limit(
        "scene.gltf.expressions:MAX_MAP_BYTES", lambda n: read_map(file("a.toml", " " * n), set(), [])
    ),
    "A BVH file": Limit("scene.body.bvh:MAX_BYTES", lambda n: load_bvh(sparse("a.bvh", n)), "at most"),
    "Its numbers": Limit("scene.body.bvh:MAX_NUMBERS", lambda n: bvh(frames=n), "the limit"),
    "Its joints and end sites": Limit("scene.body.bvh:MAX_NODES", lambda n: bvh((_JOINT + "} ") * (n - 1))),
    "The nesting of its joints": Limit("scene.body.bvh:MAX_DEPTH", lambda n: bvh(_JOINT * (n - 1) + "} " * (n - 1))),
    "Its frames a second, which are at least one": Limit("scene.body.bvh:MOST_FPS", lambda n: bvh(frame_s=1 / n)),
    "A Live Link Face take": Limit("capture.mocap.phones:MAX_BYTES", lambda n: read_take(sparse("a.csv", n)), "limit"),
    "`motion predict --lead`": Limit(
        "runtime.cli.arguments:LONGEST_LEAD_MS", lambda n: motion_commands.predict(Namespace(lead=n)), "--lead"
    ),
    "`motion continue --seconds`": Limit(
        "runtime.cli.arguments:LONGEST_CONTINUATION_S",
        lambda n: motion_commands.carry_on(Namespace(seconds=n)),
        "--seconds",
    ),
    "An ink file": Limit("scene.ink.files:MAX_FILE_BYTES", lambda n: load_ink(sparse("a.ink", n)), "at most"),
    "An Open Brush sketch, unpacked": Limit(
        "scene.ink.apps:MAX_UNPACKED_BYTES", lambda n: load_ink(claiming("a.tilt", "data.sketch", n)), "unpacks to"
    ),
    "A set of drawings or of motion, unpacked": Limit(
        "scene.storage.containers:MAX_NPZ_BYTES", lambda n: load_set(claiming("a.npz", "points.npy", n)), "unpacks to"
    ),
    "Strokes in a file": Limit(
        "scene.ink.stroke:MAX_STROKES",
        lambda n: load_ink(file("a.ndjson", json.dumps({"drawing": [[[1], [1]]] * n}))),
        "strokes",
    ),
    "Points in a file": Limit("scene.ink.stroke:MAX_POINTS", lambda n: inkml(f"<trace>{'1 1,' * n}</trace>"), "points"),
    "XML's nesting": Limit("scene.ink.markup:MAX_DEPTH", lambda n: inkml("<a>" * (n - 1) + "</a>" * (n - 1))),
    "XML's elements": Limit("scene.ink.markup:MAX_ELEMENTS", lambda n: inkml("<a/>" * (n - 1)), lowered=1000),
    "An XML entity, which must be plain text": Limit(
        "scene.ink.markup:MAX_ENTITY_LETTERS",
        lambda n: load_ink(file("a.svg", f'<!DOCTYPE svg [<!ENTITY a "{"a" * n}">]>{SVG.format("")}')),
    ),
    "An SVG's elements, with each `use` written out": Limit("scene.ink.svg_guard:MAX_DRAWN", multiplied, "multiply"),
    "An SVG's text": Limit("scene.ink.shapes:MAX_TYPED_LETTERS", lambda n: svg(f"<text>{'a' * n}</text>"), "of text"),
    "An SVG's style sheet": Limit("scene.ink.svg_styles:MAX_STYLE_LETTERS", lambda n: svg(f"<style>{' ' * n}</style>")),
    "An SVG's transform": Limit(
        "scene.ink.svg_guard:MAX_TRANSFORM_LETTERS", lambda n: svg(f'<g transform="scale({"2":>{n - 7}})"/>')
    ),
    "An InkML trace's channels": Limit("scene.ink.inkml:MAX_CHANNELS", lambda n: inkml(f"<trace>{'1 ' * n}</trace>")),
    "An InkML point": Limit("scene.ink.inkml:MAX_POINT_LETTERS", lambda n: inkml(f"<trace>1{'1':>{n - 1}}</trace>")),
    "Text that is written at a time": Limit(
        "models.ink.layout:MOST_CHARACTERS", lambda n: Handwriting().write("a" * n), "are written"
    ),
    "Strokes that are read at a time": Limit(
        "models.ink.reader:MOST_STROKES", lambda n: Handwriting().read([np.eye(2)] * n), "are read"
    ),
    "The line in a traced picture": Limit("models.ink.tracing:MOST_PIXELS", partial(traced, 1400), "too intricate"),
    "Its branches": Limit("models.ink.tracing:MOST_BRANCHES", lambda n: traced(7, 5 * n), "too intricate"),
    "Glyphs to interpolate or redraw": Limit("runtime.cli.glyphs:_MOST_GLYPHS", glyphs, "give at most"),
    "A video's side": Limit(
        "capture.video.decoding:MAX_SIDE_PX", lambda n: open_file(file("a.png", png(n, 2))).close()
    ),
    "A video's frame: 8192x4320": Limit(
        "capture.video.decoding:MAX_PIXELS", lambda n: open_file(file("a.png", png(8192, n // 8192 + 1))), "too large"
    ),
    "A still picture": Limit(
        "PIL.Image:MAX_IMAGE_PIXELS", lambda n: load_still(file("a.ppm", f"P4 {n} 1\n")), "at most"
    ),
    "A PDF": Limit("capture.video.slides:MAX_PDF_BYTES", lambda n: Slides(sparse("a.pdf", n)), "at most"),
    "Its pages": Limit(
        "capture.video.slides:MAX_PAGES", lambda n: Slides(write_pdf(Path("a.pdf"), numbered(n))).close(), lowered=3
    ),
    "Photos in one enrolment": Limit(
        "capture.video.photos:MOST_PHOTOS", lambda n: photo_paths([f"{k}.jpg" for k in range(n)])
    ),
    "A headset's or a capture's picture, a side": Limit("capture.headset.pictures:MAX_SIDE_PX", headset_picture),
    "A file in a capture or a headset recording": Limit(
        "capture.headset.datasets:MAX_FILE_BYTES", headset_list, "the limit"
    ),
    "A capture's vertices": Limit("training.common.rig_formats:MOST_VERTICES", lambda n: topology(n, 1)),
    "A capture's triangles": Limit("training.common.rig_formats:MOST_TRIANGLES", lambda n: topology(1, n), lowered=100),
    "A capture's cameras": Limit(
        "training.common.rig_formats:MOST_CAMERAS", lambda n: parse_krt(_KRT * n, "a"), lowered=9
    ),
    "A settings file": Limit("runtime.paths:MAX_BYTES", lambda n: read_settings(sparse("a.json", n), dict), "over"),
    "`--size`, a side": Limit("runtime.options:MAX_SIDE", lambda n: Options(size=(n, 16))),
    "`--seconds`": Limit("runtime.options:MAX_SECONDS", lambda n: Options(seconds=n)),
}
