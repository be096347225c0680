"""The `.avatar` format: a signature, a version, and a zlib stream of safetensors. docs/formats.md has the details."""

import struct
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.numpy

from .arkit import ARKIT_NAMES
from .avatar import COUPLINGS, HABITS, TILE_SIZE, TILES_PER_SIDE, Arrays, Avatar, Look
from .errors import VisavisError
from .figure import BONE_COUNT, JOINT_COUNT, Figure
from .files import written_whole
from .observation import LANDMARK_COUNT
from .presence import LATENT_SIZE
from .skeleton import JOINTS

FORMAT_VERSION = 1
MAX_AVATAR_BYTES = 64 * 2**20  # both as stored and as unpacked
MAX_NAME_BYTES = 256
_SIGNATURE = b"VISAVATR"
_HEADER = struct.Struct("<8sI")
_LARGEST_VALUE = 6e4
_TALLEST_M, _SHORTEST_BONE_M = 2.6, 0.01
_CODE, _HALF = LATENT_SIZE + 2, LATENT_SIZE // 2

# Each array's type and shape. A word is a size that the file chooses, once, up to its limit.
Layout = Mapping[str, tuple[str, tuple[int | str, ...]]]
SIZE_LIMITS = {
    "vertices": 65536, "coordinates": 3 * 65536, "faces": 131072, "side": 2048, "tiles": TILES_PER_SIDE**2,
    "regions": 16, "local": 64, "centres": 512, "features": 16 * 577, "modes": 32, "mixes": 32 * TILES_PER_SIDE**2,
    "summary": 256, "hidden": 256, "coupling": 256, "name": MAX_NAME_BYTES, "skinned": 98304, "body_faces": 65536,
}  # fmt: skip
DECODER: Layout = {
    "view_range": ("f4", (3, 2)),
    "mesh_rest": ("f4", ("vertices", 3)),
    "mesh_basis": ("f2", (_CODE, "coordinates")),
    "orbit_centres": ("f4", ("vertices", 3)),
    "orbit_radii": ("f4", ("vertices", 2)),
    "region_maps": ("f4", ("regions", _CODE, "local")),
    "region_low": ("f4", ("regions", 1, "local")),
    "region_high": ("f4", ("regions", 1, "local")),
    "region_centres": ("f4", ("regions", "centres", "local")),
    "region_shyness": ("f4", ("regions", 1)),
    "tile_mix": ("f2", ("features", "mixes")),
    "tile_basis": ("i1", ("tiles", "modes", TILE_SIZE * TILE_SIZE * 3)),
}
ENCODER: Layout = {
    "summary": ("f4", (LANDMARK_COUNT * 3 + 2, "summary")),
    "hidden": ("f4", ("summary", "hidden")),
    "hidden_bias": ("f4", ("hidden",)),
    "direct": ("f4", ("summary", LATENT_SIZE)),
    "mean": ("f4", ("hidden", LATENT_SIZE)),
    "mean_bias": ("f4", (LATENT_SIZE,)),
    "spread": ("f4", ("hidden", LATENT_SIZE)),
    "spread_bias": ("f4", (LATENT_SIZE,)),
}
FLOW: Layout = {
    "coupling_in": ("f4", (COUPLINGS, _HALF, "coupling")),
    "coupling_condition": ("f4", (COUPLINGS, "hidden", "coupling")),
    "coupling_bias": ("f4", (COUPLINGS, "coupling")),
    "coupling_out": ("f4", (COUPLINGS, "coupling", _HALF)),
}
_LANDMARKS: Layout = {
    "rest": ("f4", (LANDMARK_COUNT, 3)),
    "basis": ("f4", (_CODE, LANDMARK_COUNT, 3)),
    "neutral": ("f4", (LANDMARK_COUNT, 3)),
    "habits": ("f4", (HABITS, LANDMARK_COUNT, 2)),
    "depth_bias": ("f4", (LANDMARK_COUNT,)),
}
_SURFACE: Layout = {
    "faces": ("i4", ("faces", 3)),
    "uvs": ("f4", ("vertices", 2)),
    "texture": ("u1", ("side", "side", 3)),
    "tiles": ("i4", ("tiles",)),
}
_FIGURE: Layout = {
    "vertices": ("f4", ("skinned", 3)),
    "normals": ("f2", ("skinned", 3)),
    "faces": ("i4", ("body_faces", 3)),
    "colours": ("u1", ("skinned", 4)),
    "bones": ("u1", ("skinned", 4)),
    "weights": ("f4", ("skinned", 4)),
    "joints": ("f4", (JOINT_COUNT, 3)),
    "bind_vectors": ("f4", (len(JOINTS), 3)),
    "bind_fingers": ("f4", (2, 5, 4)),
}
_PERSON: Layout = {"name": ("u1", ("name",)), "arkit": ("f4", (len(ARKIT_NAMES), LATENT_SIZE))}
_LOOK = {"look": _SURFACE, "decoder": DECODER, "figure": _FIGURE}
_AVATAR = _LOOK | {"person": _PERSON, "encoder": ENCODER, "flow": FLOW, "landmarks": _LANDMARKS}


def save_avatar(avatar: Avatar, path: Path) -> None:
    name = (avatar.name.encode(errors="replace") or b"avatar")[:MAX_NAME_BYTES]
    groups = _look_groups(avatar.look) | {"encoder": avatar.encoder, "flow": avatar.flow, "landmarks": avatar.landmarks}
    groups["person"] = {"name": np.frombuffer(name, np.uint8), "arkit": avatar.arkit}
    data = _to_bytes(groups, _AVATAR)
    avatar_from_bytes(data, str(path))  # never replace a good file with one that cannot be opened
    with written_whole(path) as scratch:
        scratch.write_bytes(data)


def load_avatar(path: Path | str) -> Avatar:
    try:
        with Path(path).open("rb") as file:
            return avatar_from_bytes(file.read(MAX_AVATAR_BYTES + 1), str(path))
    except OSError as error:
        raise VisavisError(f"{path}: cannot read: {error.strerror or error}") from error


def avatar_from_bytes(data: bytes, where: str) -> Avatar:
    groups = _from_bytes(data, _AVATAR, where)
    name = "".join(filter(str.isprintable, groups["person"]["name"].tobytes().decode(errors="ignore")))
    look = _look(groups, where)
    return Avatar(name, look, groups["encoder"], groups["flow"], groups["landmarks"], groups["person"]["arkit"])


def look_to_bytes(look: Look) -> bytes:
    return _to_bytes(_look_groups(look), _LOOK)


def look_from_bytes(data: bytes, where: str) -> Look:
    """The look in `data`, checked so that drawing it is safe. `where` names its origin in messages."""
    return _look(_from_bytes(data, _LOOK, where), where)


def _look_groups(look: Look) -> dict[str, Arrays]:
    figure = {name: getattr(look.figure, name) for name in _FIGURE}
    return {"look": {name: getattr(look, name) for name in _SURFACE}, "decoder": look.decoder, "figure": figure}


def _look(groups: Mapping[str, Arrays], where: str) -> Look:
    figure = Figure(**groups["figure"])
    look = Look(**groups["look"], decoder=groups["decoder"], figure=figure)
    regions, centres, local = look.decoder["region_centres"].shape
    tiles, modes, _ = look.decoder["tile_basis"].shape
    if not (
        look.decoder["mesh_basis"].shape[1] == 3 * len(look.uvs)
        and look.decoder["tile_mix"].shape == (regions * (1 + local + centres), tiles * modes)
        and 0 <= look.faces.min() <= look.faces.max() < len(look.uvs) <= len(figure.vertices)
        and 0 <= figure.faces.min() <= figure.faces.max() < len(figure.vertices)
        and figure.bones.max() < BONE_COUNT
        and figure.weights.min() >= 0
        and np.abs(figure.weights.sum(1) - 1).max() < 0.01
        and max(np.abs(figure.vertices).max(), np.abs(figure.joints).max()) < _TALLEST_M
        and np.linalg.norm(figure.skeleton.offsets[1:], axis=1).min() > _SHORTEST_BONE_M
        and 0 <= look.tiles.min() <= look.tiles.max() < TILES_PER_SIDE**2
    ):
        raise VisavisError(f"{where}: the avatar is damaged: its parts do not fit together")
    return look


def _to_bytes(groups: Mapping[str, Arrays], layouts: Mapping[str, Layout]) -> bytes:
    arrays = {
        f"{group}.{name}": np.ascontiguousarray(groups[group][name], kind)
        for group, layout in layouts.items()
        for name, (kind, _) in layout.items()
    }
    return _HEADER.pack(_SIGNATURE, FORMAT_VERSION) + zlib.compress(safetensors.numpy.save(arrays), 3)


def _from_bytes(data: bytes, layouts: Mapping[str, Layout], where: str) -> dict[str, Arrays]:
    stored = _unpack(data, where)
    sizes: dict[str, int] = {}

    def checked(key: str, kind: str, shape: tuple[int | str, ...]) -> np.ndarray:
        array = stored.get(key)
        if array is None or array.dtype != kind or array.ndim != len(shape):
            raise VisavisError(f"{where}: the avatar is damaged: {key} is missing or of the wrong type")
        for size, wanted in zip(array.shape, shape, strict=True):
            if isinstance(wanted, str):
                wanted = sizes.setdefault(wanted, min(max(size, 1), SIZE_LIMITS[wanted]))
            if size != wanted:
                raise VisavisError(f"{where}: the avatar is damaged or too large: {key} has the shape {array.shape}")
        if array.dtype.kind == "f" and not np.abs(array).max() <= _LARGEST_VALUE:
            raise VisavisError(f"{where}: the avatar is damaged: {key} holds a value that is huge or not a number")
        return array

    return {
        group: {name: checked(f"{group}.{name}", *entry) for name, entry in layout.items()}
        for group, layout in layouts.items()
    }


def _unpack(data: bytes, where: str) -> dict[str, np.ndarray]:
    if len(data) < _HEADER.size or not data.startswith(_SIGNATURE):
        raise VisavisError(f"{where}: not a Visavis avatar")
    if (version := _HEADER.unpack_from(data)[1]) > FORMAT_VERSION:
        raise VisavisError(
            f"{where}: made by a newer Visavis (avatar format {version}; this one reads {FORMAT_VERSION}). "
            "Upgrade Visavis to open it."
        )
    stream = zlib.decompressobj()
    try:
        payload = stream.decompress(memoryview(data)[_HEADER.size :], MAX_AVATAR_BYTES + 1)
        if max(len(data), len(payload)) > MAX_AVATAR_BYTES:
            raise VisavisError(f"{where}: larger than the limit of {MAX_AVATAR_BYTES // 2**20} MB for an avatar")
        if not stream.eof:
            raise VisavisError(f"{where}: the avatar is cut short")
        return safetensors.numpy.load(payload)
    except (zlib.error, safetensors.SafetensorError, KeyError, ValueError) as error:
        raise VisavisError(f"{where}: the avatar is damaged: its data cannot be unpacked") from error
