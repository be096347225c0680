"""Writes a character into a glTF document: skinned in a T-pose on VRM's humanoid bones, with its morphs and motion."""

import io
from collections.abc import Sequence

import numpy as np

from ..body.figure import BONE_COUNT, CAPS, FINGER_BONES, JOINT_COUNT, LOWER_SLEEVES, MID_SLEEVES, UPPER_SLEEVES, Skin
from ..body.hand import finger_rotations
from ..body.joints import COLLARS, ELBOWS, HIPS, SHOULDERS, WRISTS
from ..body.skeleton import JOINTS, PARENTS, BodyPose, in_parents
from ..character import Character, Finish, Paint
from ..pose import to_quaternions
from ..presence import Presence
from .bones import BONE_NAMES
from .document import INDICES, UNLIT, VERTICES, Builder, Json
from .expressions import PRESETS, shape_of
from .meshes import strongest_four

_PARENTS = [*PARENTS, *np.dstack([np.array(WRISTS).repeat(5).reshape(2, 5), FINGER_BONES[..., :2]]).ravel().tolist()]
_T_POSE = BodyPose(np.tile(np.eye(3), (len(JOINTS), 1, 1)), np.zeros((2, 5, 4)))
_LOOK_RANGES = {"HorizontalInner": 35, "HorizontalOuter": 35, "VerticalDown": 30, "VerticalUp": 30}


class CharacterWriter:
    """Adds a character to a glTF document. `morph_names` name its expressions."""

    def __init__(self, builder: Builder, character: Character, name: str, morph_names: Sequence[str]) -> None:
        self._builder, self._character, self._name, self._morph_names = builder, character, name, list(morph_names)
        figure = character.figure
        self._skeleton = figure.skeleton
        head = self._skeleton.head(_T_POSE.rotations, np.array([0, self._skeleton.hips_height_m, 0]))
        moves = figure.bone_moves(_T_POSE, head)
        joints = (moves[:JOINT_COUNT] @ np.c_[figure.joints, np.ones(JOINT_COUNT)][..., None])[..., 0]
        joints[: len(JOINTS)] = self._skeleton.rest + joints[HIPS]
        springs, carriers = character.springs, list(range(BONE_COUNT))
        for parent in springs.parents:
            carriers.append(carriers[parent])
        moves = moves[carriers]
        ends = springs.ends @ moves[BONE_COUNT:, :, :3].mT + moves[BONE_COUNT:, None, :, 3]
        joints, self._tails = np.r_[joints, ends[:, 0]], ends[:, 1] - ends[:, 0]
        written = _written_bones(len(ends))
        self._bones = self._add_bones(joints, [*_PARENTS, *written[0, springs.parents]])
        mesh = self._add_mesh(
            *Skin(figure).posed(moves), *_merged(np.hstack([*written[:, figure.bones]]), figure.weights)
        )
        binds = np.tile(np.eye(4), (len(joints), 1, 1))
        binds[:, 3, :3] = -joints
        inverses = builder.accessor(binds.reshape(-1, 16))
        skin = builder.add("skins", {"joints": self._bones, "inverseBindMatrices": inverses})
        self._node = builder.add("nodes", {"name": name, "mesh": mesh, "skin": skin})
        builder.show(self._node)

    def as_vrm(self) -> None:
        """Add the VRM 1.0 extension, with a licence for the author alone. The morphs must have ARKit names."""

        def expression(weights: Json) -> Json:
            node, index = self._node, self._morph_names.index
            return {"morphTargetBinds": [{"node": node, "index": index(n), "weight": w} for n, w in weights.items()]}

        ranges = {f"rangeMap{way}": {"inputMaxValue": most, "outputScale": 1} for way, most in _LOOK_RANGES.items()}
        bones = {name: {"node": node} for name, node in zip(BONE_NAMES, self._bones[:JOINT_COUNT], strict=False)}
        vrm = {
            "specVersion": "1.0",
            "meta": {"name": self._name, "authors": [self._name], "licenseUrl": "https://vrm.dev/licenses/1.0/"},
            "humanoid": {"humanBones": bones},
            "lookAt": {"type": "expression", "offsetFromHeadBone": self._skeleton.eyes.tolist(), **ranges},
            "expressions": {
                "preset": {name: expression(shape_of(name)) for name in PRESETS},
                "custom": {name: expression({name: 1}) for name in self._morph_names},
            },
        }
        extensions = self._builder.json["extensions"] = self._builder.extended("VRMC_vrm", vrm)["extensions"]
        if springs := [*map(self._spring, self._bones[JOINT_COUNT:], self._tails, self._character.springs.settings)]:
            swinging = {"specVersion": "1.0", "springs": springs}
            extensions |= self._builder.extended("VRMC_springBone", swinging)["extensions"]

    def animate(
        self, presences: Sequence[Presence], morph_weights: np.ndarray, place: np.ndarray | None, shown: Sequence[bool]
    ) -> None:
        """Add these frames to the document's one animation. With a `place`, it starts there, on the floor.

        glTF cannot hide a node, so in a frame that is not `shown` it shrinks to nothing.
        """
        bodies = [presence.whole_body() for presence in presences]
        hung = [self._skeleton.hung(body, presence.head) for body, presence in zip(bodies, presences, strict=True)]
        turned, joints = (np.array(part) for part in zip(*hung, strict=True))
        fingers = finger_rotations(np.array([body.fingers for body in bodies])).reshape(len(bodies), -1, 3, 3)
        quaternions = to_quaternions(np.concatenate([in_parents(turned), fingers], axis=1)).swapaxes(0, 1)
        hips = joints[:, HIPS]
        if place is not None:
            hips = hips + place - (hips[0, 0], joints[0, :, 1].min() - self._skeleton.ankle_m, hips[0, 2])
        tracks = [(self._bones[HIPS], "translation", hips), (self._node, "weights", morph_weights.ravel())]
        tracks += [(bone, "rotation", track) for bone, track in zip(self._bones, quaternions, strict=False)]
        tracks += [] if all(shown) else [(self._bones[HIPS], "scale", np.outer(shown, np.ones(3)))]
        (animation,) = self._builder.json.setdefault("animations", [{"channels": [], "samplers": []}])
        times = self._builder.accessor(np.array([presence.time_s for presence in presences], np.float32))
        for node, path, values in (track for track in tracks if track[2].size):
            target = {"node": node, "path": path}
            animation["channels"].append({"sampler": len(animation["samplers"]), "target": target})
            animation["samplers"].append({"input": times, "output": self._builder.accessor(values)})

    def _add_bones(self, joints: np.ndarray, parents: Sequence[int]) -> list[int]:
        nodes: list[int] = []
        for bone, (parent, joint) in enumerate(zip(parents, joints, strict=True)):
            name = BONE_NAMES[bone] if bone < JOINT_COUNT else f"spring{bone - JOINT_COUNT}"
            offset = joint - joints[parent] * (parent >= 0)
            nodes.append(self._add_node(name, offset, nodes[parent] if parent >= 0 else None))
        return nodes

    def _add_node(self, name: str, offset: np.ndarray, parent: int | None) -> int:
        node = self._builder.add("nodes", {"name": name, "translation": offset.tolist()})
        if parent is None:
            self._builder.show(node)
        else:
            self._builder.json["nodes"][parent].setdefault("children", []).append(node)
        return node

    def _spring(self, node: int, tail: np.ndarray, settings: np.ndarray) -> Json:
        """An enrolled avatar's springs have neither gravity nor colliders."""
        joint = dict(zip(("stiffness", "dragForce", "hitRadius"), settings.tolist(), strict=False))
        return {"joints": [joint | {"node": node}, {"node": self._add_node(f"tail{node}", tail, node)}]}

    def _add_mesh(self, positions: np.ndarray, normals: np.ndarray, bones: np.ndarray, weights: np.ndarray) -> int:
        builder, character = self._builder, self._character
        figure, expressions = character.figure, character.expressions
        lengths = np.linalg.norm(normals, axis=1, keepdims=True)
        values = {
            "POSITION": positions, "NORMAL": np.where(lengths > 1e-3, normals / lengths.clip(1e-3), (0, 0, 1)),
            "TEXCOORD_0": character.uvs, "COLOR_0": figure.colours / 255, "JOINTS_0": bones, "WEIGHTS_0": weights,
        }  # fmt: skip
        shared: Json = {"attributes": {name: builder.accessor(each, VERTICES) for name, each in values.items()}}
        if self._morph_names:
            targets = (builder.sparse(len(positions), expressions.moved, each) for each in expressions.moves)
            shared["targets"] = [{"POSITION": target} for target in targets]
        images, primitives, parts = dict[int, int](), [], np.split(figure.faces, character.face_counts.cumsum())
        for faces, paint, finish in zip(parts, character.paints, character.finishes, strict=False):
            if len(faces):
                indices = builder.accessor(faces.astype(np.uint32).ravel(), INDICES)
                primitives.append(shared | {"indices": indices, "material": self._add_material(paint, finish, images)})
        extras = {"targetNames": self._morph_names}
        return builder.add("meshes", {"name": self._name, "primitives": primitives, "extras": extras})

    def _add_material(self, paint: np.ndarray, finish: np.ndarray, images: dict[int, int]) -> int:
        builder = self._builder
        surface: Json = {"baseColorFactor": paint[Paint.BASE].clip(0, 1).tolist(), "metallicFactor": 0}
        if (picture := int(finish[Finish.PICTURES][0])) >= 0:
            if picture not in images:
                view = builder.view(_png(self._character.pictures[picture]))
                images[picture] = builder.add("images", {"bufferView": view, "mimeType": "image/png"})
            across, down = np.take(Finish.WRAPS, finish[Finish.WRAP]).tolist()
            source = {"source": images[picture], "sampler": builder.add("samplers", {"wrapS": across, "wrapT": down})}
            texture = surface["baseColorTexture"] = {"index": builder.add("textures", source)}
            if (place := paint[Paint.UV_PLACE].tolist()) != [1, 1, 0, 0]:
                texture |= builder.extended("KHR_texture_transform", {"scale": place[:2], "offset": place[2:]})
        material: Json = {"pbrMetallicRoughness": surface, "doubleSided": bool(finish[Finish.TWO_SIDED])}
        if finish[Finish.BLENDED]:
            material["alphaMode"] = "BLEND"
        elif paint[Paint.CUTOFF] > 0:
            material |= {"alphaMode": "MASK", "alphaCutoff": float(paint[Paint.CUTOFF])}
        return builder.add("materials", material | (builder.extended(UNLIT, {}) if finish[Finish.STYLE] else {}))


def _written_bones(springs: int) -> np.ndarray:
    """For each bone, the two in the file that share its skin, (2, bones). Helper bones fold into humanoid ones."""
    first = np.r_[:BONE_COUNT, JOINT_COUNT : JOINT_COUNT + springs].astype(np.uint16)
    first[UPPER_SLEEVES], first[MID_SLEEVES], first[LOWER_SLEEVES], first[CAPS] = SHOULDERS, ELBOWS, ELBOWS, SHOULDERS
    second = first.copy()
    second[CAPS] = COLLARS
    return np.array([first, second])


def _merged(bones: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From two sets of `bones` side by side, (V, 8), four with none twice for a vertex, as glTF requires."""
    same = bones[:, :, None] == bones[:, None]
    summed = np.einsum("vij,vj->vi", same, np.tile(weights, 2)) * ~np.tril(same, -1).any(axis=2)
    bones, weights = strongest_four(bones, summed)
    return bones * (weights > 0), weights


def _png(picture: np.ndarray) -> bytes:
    from PIL import Image

    Image.fromarray(picture).save(file := io.BytesIO(), "PNG", compress_level=3)
    return file.getvalue()
