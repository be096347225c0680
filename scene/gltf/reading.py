"""From a glTF, GLB or VRM file to a character."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..body.figure import JOINT_COUNT, LOWER_SLEEVES, MID_SLEEVES, UPPER_SLEEVES, Figure, bind_pose
from ..body.joints import CHEST, ELBOWS, HEAD, SHOULDERS
from ..body.skeleton import JOINTS, USUAL_SKELETON, in_parents
from ..character import Character
from ..errors import VisavisError, naming
from ..mesh import smoothstep
from ..pose import to_vectors
from ..storage.avatar_file import checked_character, stored_character
from ..storage.containers import MAX_AVATAR_BYTES
from .bones import BONE_NAMES, figure_joints, named_bones, nearest_bones, upright
from .document import MESHOPT, Document, Nodes
from .expressions import FaceMorphs, UserMap, map_path, meaning_of, read_map
from .materials import Materials
from .meshes import Meshes, strongest_four
from .vrm import Vrm, read_springs, read_vrm

_READ = {
    MESHOPT, "EXT_texture_webp", "KHR_materials_pbrSpecularGlossiness", "KHR_materials_unlit", "KHR_mesh_quantization",
    "KHR_texture_transform", "VRM", "VRMC_materials_mtoon", "VRMC_springBone", "VRMC_vrm",
}  # fmt: skip
_SPINE_M = (0.15, 1.0)  # from hips to head; a file outside this is taken to be in some other unit
_HEAD_M, _LISTED = 0.25, 8
_HEADERS_BYTES = 2**16  # a recording must be able to hold the arrays with these


@dataclass(frozen=True, slots=True)
class Imported:
    name: str
    character: Character
    shareable: bool  # whether its licence lets it be sent to others
    notes: list[str]  # what could not be mapped or drawn


def read_character(path: Path, data: bytes | None = None) -> Imported:
    try:
        with naming(path), np.errstate(all="ignore"):  # whatever is not finite is refused at the end
            imported = _read(Document(path, data), path)
            stored = stored_character(imported.character)
    except Document.DAMAGE as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0][:100]
        raise VisavisError(f"{path}: damaged, or not valid glTF: {cause or 'its data ends early'}") from error
    if sum(each.nbytes for each in stored.values()) > MAX_AVATAR_BYTES - _HEADERS_BYTES:
        raise VisavisError(f"{path}: its mesh, morphs and textures are over the limit of {MAX_AVATAR_BYTES >> 20} MB")
    return replace(imported, character=checked_character(stored, str(path)))


def _read(document: Document, path: Path) -> Imported:
    if needed := set(document.json.get("extensionsRequired", ())) - _READ:
        raise VisavisError(f"it needs {', '.join(sorted(needed))}, which cannot be read\nExport it again without that.")
    nodes = Nodes(document)
    vrm, meshes = read_vrm(document, nodes), Meshes(document, nodes)
    morphs = {morph.name for morph in meshes.morphs}
    own = read_map(map_path(path), morphs, nodes.names) if document.on_disk else UserMap()
    skinned = nodes.below([node for skin in document.all("skins") for node in skin["joints"]]) or nodes.order
    stated = vrm.bones | {bone: nodes.names.index(name) for bone, name in own.bones.items()}
    named, unhuman = named_bones(nodes, skinned, stated)
    turn, joints = _stand(nodes, meshes, named, not unhuman)

    bones = {named[name]: bone for bone, name in enumerate(BONE_NAMES[:JOINT_COUNT]) if name in named}
    if unhuman:
        bones = {named["head"]: HEAD} if "head" in named else {}
    loose = np.flatnonzero(nodes.inherited(bones, -1) < 0)
    carriers = [CHEST if bones else HEAD] * len(loose)
    if not unhuman:
        carriers = nearest_bones(_centres(nodes, meshes)[loose], joints).tolist()
    springs, follows = read_springs(vrm.springs, nodes, bones, dict(zip(loose.tolist(), carriers, strict=True)), turn)
    materials = Materials(document, vrm, np.unique(meshes.materials).tolist())
    materials.mark(meshes)
    face = _face(nodes, meshes, named, vrm, own)
    by_material = [meshes.faces[meshes.materials == number] for number in materials.numbers]
    turned, fingers = bind_pose(joints)
    figure = Figure(
        meshes.vertices, meshes.normals, np.concatenate(by_material), np.rint(meshes.colours.clip(0, 1) * 255),
        *_with_sleeves(meshes.vertices, follows[meshes.nodes], meshes.weights, joints),
        joints, to_vectors(in_parents(turned)), fingers,
    )  # fmt: skip
    character = Character(
        figure, meshes.uvs, np.array([len(faces) for faces in by_material]), materials.paints, materials.finishes,
        np.frombuffer(b"".join(materials.pictures), np.uint8), np.cumsum([len(each) for each in materials.pictures]),
        face.expressions(materials), springs,
    )  # fmt: skip
    unread = materials.unread | set(document.json.get("extensionsUsed", ())) - _READ
    unread |= {"lines"} if meshes.has_lines else set()
    notes = [f"{unhuman}. Only its head moves."] * bool(unhuman) + _face_notes(face, path)
    notes += [f"Drawn without {', '.join(sorted(unread))}."] * bool(unread)
    name = "".join(filter(str.isprintable, vrm.name))[:64].strip() or path.stem
    return Imported(name, character, vrm.shareable, [f"{path.name}: {note}" for note in notes])


def _stand(nodes: Nodes, meshes: Meshes, named: dict[str, int], human: bool) -> tuple[np.ndarray, np.ndarray]:
    """Move nodes and meshes into the head's frame, in metres. Returns the rotation that was applied, and the joints."""
    on_head = nodes.inherited({named["head"]: 1}, 0)[meshes.nodes[:, 0]] > 0 if "head" in named else np.zeros(1, bool)
    head = meshes.vertices[on_head] if on_head.any() else meshes.vertices
    turn, scale = np.eye(3), _HEAD_M / (np.ptp(head, axis=0) * (0.25, 1, 0.25)).max()
    places = {name: nodes.places[node] for name, node in named.items()}
    if human:
        turn, spine = upright(places), np.linalg.norm(places["head"] - places["hips"])
        scale = 1 if _SPINE_M[0] < spine < _SPINE_M[1] else USUAL_SKELETON.rest[HEAD, 1] / spine
    places = {name: scale * turn @ place for name, place in places.items()}
    low, high = np.quantile(scale * head @ turn.T, (0.02, 0.98), axis=0)
    if human:
        low[1] = max(low[1], places["head"][1] - 0.05)  # long hair is no part of the face
    eyes = low + (high - low) * (0.5, 0.45, 0.85)
    if "leftEye" in places and "rightEye" in places:
        eyes = (places["leftEye"] + places["rightEye"]) / 2
    elif len(lids := _lids(meshes)):
        eyes = scale * turn @ lids.mean(0)
    move = np.r_[np.c_[scale * turn, -eyes], [[0, 0, 0, 1]]]
    nodes.world = move @ nodes.world
    meshes.move(move)
    if not human:
        usual = USUAL_SKELETON.rest - USUAL_SKELETON.rest[HEAD] - USUAL_SKELETON.eyes + eyes
        places = dict(zip(JOINTS, usual, strict=True))
    return turn, figure_joints(places) - eyes


def _centres(nodes: Nodes, meshes: Meshes) -> np.ndarray:
    """The centroid of the vertices that each node moves, or else the node's own position."""
    sums = np.c_[nodes.places, np.ones(len(nodes.names))] * 1e-3
    for slots, weights in zip(meshes.nodes.T, meshes.weights.T, strict=True):
        for total, values in zip(sums.T, (*meshes.vertices.T, 1), strict=True):
            total += np.bincount(slots, weights * values, len(sums))
    return sums[:, :3] / sums[:, 3:]


def _lids(meshes: Meshes) -> np.ndarray:
    """The vertices that blinking moves most."""
    blinks = [meshes.moves(morph) for morph in meshes.morphs if "blink" in str(meaning_of(morph.name)).lower()]
    lengths = [np.linalg.norm(moves, axis=1) for _, moves in blinks]
    rows = [moved[far > 0.3 * far.max(initial=0)] for (moved, _), far in zip(blinks, lengths, strict=True)]
    return meshes.vertices[np.concatenate([np.zeros(0, int), *rows])]


def _face(nodes: Nodes, meshes: Meshes, named: dict[str, int], vrm: Vrm, own: UserMap) -> FaceMorphs:
    face, shares = FaceMorphs(meshes, vrm, own), {}
    for name in named.keys() & BONE_NAMES[JOINT_COUNT:]:
        if (share := (nodes.inherited({named[name]: 1}, 0)[meshes.nodes] * meshes.weights).sum(1)).max() > 0.01:
            shares[name] = nodes.places[named[name]], share
    face.add_bones(shares, vrm.eye_degrees)
    return face


def _face_notes(face: FaceMorphs, path: Path) -> list[str]:
    if not (missing := face.missing()):
        return []
    unused = face.unused()
    names = ", ".join(unused[:_LISTED]) + f" and {len(unused) - _LISTED} more" * (len(unused) > _LISTED)
    advice = f" {map_path(path).name} can assign its other morphs: {names}." if unused else ""
    return [f"Nothing was found for {', '.join(missing)}.{advice}"]


def _with_sleeves(
    vertices: np.ndarray, bones: np.ndarray, weights: np.ndarray, joints: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Move part of each arm bone's skin weight to its twist bones, by the position along the bone."""
    upper, lower, along = bones.copy(), bones.copy(), np.zeros(weights.shape)
    for side in (0, 1):
        for joint, near, far in ((SHOULDERS, UPPER_SLEEVES, SHOULDERS), (ELBOWS, MID_SLEEVES, LOWER_SLEEVES)):
            start, end = joints[joint[side]], joints[joint[side] + 1]
            rows, slots = np.nonzero(bones == joint[side])
            upper[rows, slots], lower[rows, slots] = near[side], far[side]
            shares = (vertices[rows] - start) @ (end - start) / ((end - start) ** 2).sum()
            along[rows, slots] = smoothstep(0.1, 0.9, shares)
    return strongest_four(np.c_[upper, lower], np.c_[weights * (1 - along), weights * along])
