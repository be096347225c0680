"""Reads what the template needs out of the `anny` package, in our axes."""

import numpy as np
import torch

from ...scene.face.arkit import ARKIT_NAMES

_ADULT_AGE = 0.7  # anny's ages: 2/3 is a young adult and 1 is old
_PEOPLE = 1200
_HEAD_CHANGES = ("cheek", "chin", "ear-", "eye", "forehead", "head", "mouth", "neck", "nose")
_POSE_CHANGES = ("head-trans", "head-angle", "neck-trans", "mouth-trans-out", "nose-trans-out")


class AnnyBody:
    """An average adult, with the origin midway between the eyes."""

    def __init__(self, rng: np.random.Generator) -> None:
        import anny

        model = anny.Anny(local_changes="default", facial_actions="all", phenotypes="all")
        eyes = [model.bone_labels.index(name) for name in ("eye.L", "eye.R")]
        count = len(model.template_vertices)

        def shape(phenotype: dict, **changes: dict) -> np.ndarray:
            output = model(phenotype_kwargs=phenotype, **changes)
            joints = output["rest_bone_heads"]
            points = torch.cat([output["rest_vertices"], joints], 1) - joints[:, eyes].mean(1, keepdim=True)
            return (points.numpy()[..., [0, 2, 1]] * (1, 1, -1)).astype(np.float32)

        def random_adults(batch: int) -> np.ndarray:
            traits = {name: rng.beta(3, 3, batch) for name in ("muscle", "weight", "height", "proportions")}
            traits |= {"gender": rng.random(batch), "age": rng.uniform(0.6, 0.95, batch)}
            traits |= dict(zip(("african", "asian", "caucasian"), rng.dirichlet([0.5] * 3, batch).T, strict=True))
            shared: dict[str, np.ndarray] = {}
            changes = {}
            for name in model.local_change_labels:
                both_sides = name.removeprefix("l-").removeprefix("r-")
                if both_sides.startswith(_HEAD_CHANGES) and not name.startswith(_POSE_CHANGES):
                    change = shared.setdefault(both_sides, rng.normal(0, 0.3, batch)) + rng.normal(0, 0.06, batch)
                    changes[name] = torch.tensor(change.clip(-1, 1))
            return shape({name: torch.tensor(value) for name, value in traits.items()}, local_changes_kwargs=changes)

        rest = shape({"age": _ADULT_AGE})[0]
        posed = np.concatenate([shape({"age": _ADULT_AGE}, facial_actions={name: 1.0}) for name in ARKIT_NAMES])
        self.vertices, self.joints = rest[:count], rest[count:]  # (V, 3) and (J, 3)
        self.faces = model.faces.numpy().astype(np.int32)  # (F, 3)
        self.uvs = model.texture_coordinates.numpy() * (1, -1) + (0, 1)  # (U, 2), v down
        self.face_uvs = model.face_texture_coordinate_indices.numpy().astype(np.int32)  # (F, 3)
        self.expression = (posed - rest)[:, :count]  # (52, V, 3)
        self.joint_names, self.joint_parents = list(model.bone_labels), np.array(model.bone_parents, np.int32)
        self.skin = np.zeros((count, len(self.joints)), np.float32)  # skinning weights
        bones, weights = model.vertex_bone_indices.numpy(), model.vertex_bone_weights.numpy()
        np.add.at(self.skin, (np.arange(count)[:, None], bones), weights)
        self.people = np.concatenate([random_adults(50) for _ in range(_PEOPLE // 50)])  # (N, V + J, 3)

    def hung_from(self, joint: str) -> np.ndarray:
        """A mask, (J,), of `joint` and its descendants."""
        below = np.array([name == joint for name in self.joint_names])
        for child, parent in enumerate(self.joint_parents):
            below[child] |= parent >= 0 and below[parent]
        return below

    def moved_by(self, joint: str) -> np.ndarray:
        """Each vertex's total skinning weight, (V,), for `joint` and its descendants."""
        return self.skin[:, self.hung_from(joint)].sum(1)

    def joint(self, name: str) -> np.ndarray:
        return self.joints[self.joint_names.index(name)]
