"""A made-up doll, as glTF and as each version of VRM."""

import base64
import io

import numpy as np
from PIL import Image
from visavis.scene.body.joints import HEAD
from visavis.scene.body.skeleton import JOINTS, PARENTS, USUAL_SKELETON
from visavis.scene.face.arkit import expression_weights, folded, marked

HAIR, TIP, MESH = 19, 20, 21


def doll(scale=1.0):
    """A triangle at each joint, and two for eyes, which its morphs lower."""
    joints = USUAL_SKELETON.rest
    centres = np.r_[joints, joints[HEAD] + [[0.03, 0.1, 0.1], [-0.03, 0.1, 0.1]]]
    vertices = scale * (centres[:, None] + 0.01 * np.array([[-1, 0, 0], [1, 0, 0], [0, 1, 0]])).reshape(-1, 3)
    bones = np.c_[np.r_[:19, HEAD, HEAD].repeat(3), np.zeros((63, 3))].astype("<u2")
    binds = np.tile(np.eye(4), (19, 1, 1))
    binds[:, 3, :3] = -scale * joints
    winks = [np.outer(np.arange(63) // 3 == eye, (0, -0.005 * scale, 0)) for eye in (19, 20)]
    arrays = [vertices, bones, np.tile([1.0, 0, 0, 0], (63, 1)), binds.reshape(19, 16), *winks]
    arrays = [a.astype("<f4") if a.dtype.kind == "f" else a for a in arrays]
    starts = np.cumsum([0] + [a.nbytes for a in arrays]).tolist()
    nodes = [
        {"name": name, "translation": (scale * offset).tolist(), "children": [j for j in range(19) if PARENTS[j] == i]}
        for i, (name, offset) in enumerate(zip(JOINTS, USUAL_SKELETON.offsets, strict=True))
    ]
    nodes[HEAD]["children"] = [HAIR]
    nodes += [
        {"translation": [0, 0.1 * scale, -0.1 * scale], "children": [TIP]},
        {"translation": [0, -0.1 * scale, 0]},
        {"mesh": 0, "skin": 0},
    ]
    primitive = {
        "attributes": {"POSITION": 0, "JOINTS_0": 1, "WEIGHTS_0": 2},
        "targets": [{"POSITION": 4}, {"POSITION": 5}],
        "material": 0,
    }
    return {
        "asset": {"version": "2.0"},
        "nodes": nodes,
        "skins": [{"joints": list(range(19)), "inverseBindMatrices": 3}],
        "meshes": [{"primitives": [primitive], "extras": {"targetNames": ["Blink_L", "Blink_R"]}}],
        "materials": [{"pbrMetallicRoughness": {"baseColorFactor": [1, 0, 0, 1]}}],
        "accessors": [
            {
                "bufferView": i,
                "count": len(a),
                "type": {3: "VEC3", 4: "VEC4", 16: "MAT4"}[a.shape[1]],
                "componentType": 5126 if a.dtype.kind == "f" else 5123,
            }
            for i, a in enumerate(arrays)
        ],
        "bufferViews": [
            {"buffer": 0, "byteOffset": start, "byteLength": a.nbytes} for start, a in zip(starts, arrays, strict=False)
        ],
        "buffers": [{"uri": "data:;base64," + base64.b64encode(b"".join(a.tobytes() for a in arrays)).decode()}],
    }


def vrm_doll(**meta):
    binds = {"morphTargetBinds": [{"node": MESH, "index": 0, "weight": 1}]}
    expressions = {"blinkLeft": binds, "happy": binds | {"isBinary": True, "overrideBlink": "block"}}
    spring = {
        "joints": [{"node": HAIR, "stiffness": 1, "dragForce": 0.4, "hitRadius": 0.01}, {"node": TIP}],
        "colliderGroups": [0],
    }
    ball = {"node": HEAD, "shape": {"sphere": {"offset": [0, 0, 0], "radius": 0.085}}}
    return doll() | {
        "extensions": {
            "VRMC_vrm": {
                "meta": meta,
                "humanoid": {"humanBones": {name: {"node": i} for i, name in enumerate(JOINTS)}},
                "expressions": {"preset": expressions},
            },
            "VRMC_springBone": {"springs": [spring], "colliders": [ball], "colliderGroups": [{"colliders": [0]}]},
        }
    }


def moved_by(character, names):
    """The centre of what these weights move, and how far the farthest vertex goes."""
    expressions = character.expressions
    moves = np.linalg.norm(
        np.tensordot(expression_weights(expressions, folded(marked(names))), expressions.moves, 1), axis=1
    )
    return np.average(character.figure.vertices[expressions.moved], axis=0, weights=moves**2 + 1e-20), moves.max()


def uri(data):
    return "data:;base64," + base64.b64encode(data).decode()


def accessor(document, rows):
    rows = np.array(rows, "<f4")
    document["buffers"].append({"uri": uri(rows.tobytes())})
    document["bufferViews"].append({"buffer": len(document["buffers"]) - 1, "byteLength": rows.nbytes})
    view = {"bufferView": len(document["bufferViews"]) - 1, "componentType": 5126}
    document["accessors"].append(view | {"count": len(rows), "type": f"VEC{rows.shape[1]}"})
    return len(document["accessors"]) - 1


def texture(document, pixels):
    Image.fromarray(np.array(pixels, np.uint8)).save(file := io.BytesIO(), "PNG")
    document.setdefault("images", []).append({"uri": uri(file.getvalue())})
    document.setdefault("textures", []).append({"source": len(document["images"]) - 1})
    return {"index": len(document["textures"]) - 1}


def old_vrm(**parts):
    bones = [{"bone": name, "node": i} for i, name in enumerate(JOINTS)]
    return doll() | {"extensions": {"VRM": {"humanoid": {"humanBones": bones}, **parts}}}


def pyramid():
    """A red model with no rig, 40 units wide and far from the origin."""
    corners = np.array([[-20, 0, -20], [20, 0, -20], [20, 0, 20], [-20, 0, 20], [0, 30, 0]]) + 500
    document = {"asset": {"version": "2.0"}, "buffers": [], "bufferViews": [], "accessors": []}
    points = accessor(document, corners[[1, 0, 4, 2, 1, 4, 3, 2, 4, 0, 3, 4]].astype("f4"))
    return document | {
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": points}, "material": 0}]}],
        "materials": [{"pbrMetallicRoughness": {"baseColorFactor": [1, 0, 0, 1]}}],
    }
