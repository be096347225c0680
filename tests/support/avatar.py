"""A made-up avatar of a few kilobytes: eight triangles on the shipped skeleton, and seeded weights."""

import functools
import io
from dataclasses import replace

import numpy as np
from PIL import Image
from visavis.runtime.library import open_avatar
from visavis.scene.body.figure import FIGURE_LAYOUT
from visavis.scene.body.joints import HEAD
from visavis.scene.presence import APPEARANCE_SIZE
from visavis.scene.storage import avatar_file
from visavis.scene.storage.containers import flattened, to_bytes
from visavis.scene.style import LookStyle

CORNERS = 0.1 * np.r_[np.eye(3), -np.eye(3)]
FACES = np.array([[0, 1, 2], [1, 3, 2], [3, 4, 2], [4, 0, 2], [1, 0, 5], [3, 1, 5], [4, 3, 5], [0, 4, 5]])
COLOUR, HAIR = (200, 120, 40), (20, 200, 60)
_SIZES = {
    "vertices": 6,
    "skinned": 6,
    "coordinates": 18,
    "faces": 8,
    "body_faces": 8,
    "side": 4,
    "features": 4 + APPEARANCE_SIZE,
}


@functools.cache
def small_arrays():
    """By their names in the file."""
    rng, shipped = np.random.default_rng(1), open_avatar()

    def made(kind, shape):
        array = np.zeros([_SIZES.get(size, 1) if isinstance(size, str) else size for size in shape], kind)
        array.flat[:64] = rng.integers(-8, 9, min(array.size, 64)) / 1024 * (array.dtype.kind == "f")
        return array

    layouts = avatar_file._AVATAR | avatar_file._OPTIONAL
    groups = {group: {name: made(*entry) for name, entry in layout.items()} for group, layout in layouts.items()}
    figure = replace(
        shipped.look.figure,
        vertices=CORNERS,
        normals=10 * CORNERS,
        faces=FACES,
        colours=np.tile([*COLOUR, 255], (6, 1)),
        bones=np.full((6, 4), HEAD),
        weights=np.full((6, 4), 0.25),
    )
    groups["figure"] = {name: getattr(figure, name) for name in FIGURE_LAYOUT}
    groups["look"] |= {"faces": FACES, "uvs": 0.5 + 4 * CORNERS[:, :2], "texture": np.tile(COLOUR, (4, 4, 1))}
    decoder = groups["decoder"]
    decoder |= {"mesh_rest": CORNERS, "orbit_radii": np.tile([0, 1], (6, 1)), "mesh_basis": 0 * decoder["mesh_basis"]}
    decoder["mesh_basis"][0, 0] = 1 / 64
    groups["landmarks"] |= {name: shipped.landmarks[name].round(3) for name in ("rest", "neutral")}
    # One small triangle of each layer, in front of the octahedron's upper left.
    Image.new("RGBA", (4, 4), (*HAIR, 255)).save(file := io.BytesIO(), "WEBP", lossless=True)
    groups["shells"] = {
        "vertices": np.array([[0, 6, 10], [3, 6, 10], [0, 9, 10]]) / 100, "normals": np.tile([0, 0, 1], (3, 1)),
        "faces": np.tile([0, 1, 2], (6, 1)), "face_counts": np.ones(6), "uvs": np.full((3, 2), 0.5),
        "traits": np.tile([255, 0], (3, 1)), "bones": np.full((3, 4), HEAD), "weights": np.full((3, 4), 0.25),
        "covered": np.zeros(16), "picture_bytes": np.frombuffer(file.getvalue(), np.uint8),
    }  # fmt: skip
    groups["light"]["gains"], groups["report"]["weaknesses"] = np.ones(3), [4]
    groups["lens"] = {"size": np.array([300, 300]), "focal_px": np.array([900])}
    groups["style"]["row"] = LookStyle(even=False, evening=(1.25, 1, 0.75)).row()
    groups["person"]["name"] = np.frombuffer("Zoë 李".encode(), np.uint8)
    return flattened(groups, layouts)


def small_avatar():
    return avatar_file.avatar_from_bytes(to_bytes(small_arrays()), "the small avatar")
