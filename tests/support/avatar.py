"""A made-up avatar of a few kilobytes: eight triangles on the shipped skeleton, and seeded weights."""

import functools
from dataclasses import replace

import numpy as np
from visavis.runtime.library import open_avatar
from visavis.scene.body.figure import FIGURE_LAYOUT
from visavis.scene.body.joints import HEAD
from visavis.scene.storage import avatar_file
from visavis.scene.storage.containers import flattened, to_bytes

CORNERS = 0.1 * np.r_[np.eye(3), -np.eye(3)]
FACES = np.array([[0, 1, 2], [1, 3, 2], [3, 4, 2], [4, 0, 2], [1, 0, 5], [3, 1, 5], [4, 3, 5], [0, 4, 5]])
COLOUR = (200, 120, 40)
_SIZES = {"vertices": 6, "skinned": 6, "coordinates": 18, "faces": 8, "body_faces": 8, "side": 4, "features": 4}


@functools.cache
def small_arrays():
    """By their names in the file."""
    rng, shipped = np.random.default_rng(1), open_avatar()

    def made(kind, shape):
        array = np.zeros([_SIZES.get(size, 1) if isinstance(size, str) else size for size in shape], kind)
        array.flat[:64] = rng.integers(-8, 9, min(array.size, 64)) / 1024 * (array.dtype.kind == "f")
        return array

    layouts = avatar_file._PROBED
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
    groups["person"]["name"] = np.frombuffer("Zoë 李".encode(), np.uint8)
    return flattened(groups, layouts)


def small_avatar():
    return avatar_file.avatar_from_bytes(to_bytes(small_arrays()), "the small avatar")
