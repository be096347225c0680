"""The person's own shapes: the template's, and what it takes beyond them to follow this face's landmarks."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import splu

from ..models.face.fit import view_from_origin
from ..models.face.sighting import TRUST
from ..scene import landmarks as where
from ..scene.arkit import ARKIT_NAMES
from ..scene.mesh import smoothstep
from .laplacian import adjacency, membrane
from .template.value import EYES, TEETH, Part, Template
from .tracking import TrackedFrame, fit_frames, fit_identity, leftovers

OWN_SHAPES = 24
_BENDING, _STRETCHING = 0.15, 0.02
_UPPER_FACE = np.array([name.startswith(("eye", "brow")) for name in ARKIT_NAMES])


@dataclass(eq=False)
class ShapeSpace:
    """A frame's mesh is `rest + coefficients . shapes + (view - usual view) . view_shapes`."""

    rest: np.ndarray  # (V, 3)
    shapes: np.ndarray  # (52 + OWN_SHAPES, V, 3)
    view_shapes: np.ndarray  # (2, V, 3)
    view_range: np.ndarray  # (3, 2): the lowest, usual and highest x and y of the view direction
    depth_bias: np.ndarray  # (478,)
    coefficients: np.ndarray  # (frames, 52 + OWN_SHAPES)
    views: np.ndarray  # (frames, 3)

    def across(self) -> np.ndarray:
        """Each frame's view less the usual one, (frames, 2)."""
        return self.views[:, :2].clip(self.view_range[0], self.view_range[2]) - self.view_range[1]

    def mesh(self, frame: int) -> np.ndarray:
        moves = np.tensordot(self.coefficients[frame], self.shapes, 1)
        return self.rest + moves + np.tensordot(self.across()[frame], self.view_shapes, 1)


def fit_shapes(template: Template, frames: list[TrackedFrame], counts: np.ndarray) -> ShapeSpace:
    """Fit `frames`, which stand for `counts` frames of the source each, and refine them in place."""
    share = counts / counts.sum()
    spread, shapes = _spreader(template), template.at_landmarks(template.expression)
    rest, bias = fit_identity(template, frames), template.anchor_depth_bias
    for steps in (2, 1):
        fit_frames(frames, template.at_landmarks(rest), shapes, bias, steps)
        usual = np.tensordot(share, leftovers(frames, template.at_landmarks(rest), shapes, bias), 1)
        rest, bias = rest + _with_inner_parts(template, spread @ usual[:, :3]), bias + usual[:, 3]
    moves = leftovers(frames, template.at_landmarks(rest), shapes, bias)[..., :3]
    moves[:, where.IRISES] = 0
    moves = moves.reshape(len(frames), -1)

    views = np.array([view_from_origin(frame.head) for frame in frames])
    view_range = np.stack([views[:, :2].min(0), share @ views[:, :2], views[:, :2].max(0)])
    across = views[:, :2] - view_range[1]
    by_view = np.linalg.solve(across.T @ across + 0.002 * len(frames) * np.eye(2), across.T @ moves)
    moves = moves - across @ by_view
    trusted = moves * TRUST.repeat(3)
    mix = np.zeros((len(frames), OWN_SHAPES))
    mix[:, : len(frames)] = np.linalg.svd(trusted, full_matrices=False)[0][:, :OWN_SHAPES]
    own = (mix.T @ moves).reshape(OWN_SHAPES, -1, 3)

    # Eyes and brows rest where they usually are. The mouth rests shut, however much the person talked.
    weights = np.array([frame.weights for frame in frames])
    resting = _UPPER_FACE * np.quantile(weights, 0.5, axis=0, weights=share, method="inverted_cdf")
    return ShapeSpace(
        rest=np.float32(rest + np.tensordot(resting, template.expression, 1)),
        shapes=np.float32(np.r_[_from_rest(template.expression, resting), spread @ own]),
        view_shapes=np.float32(spread @ by_view.reshape(2, -1, 3)),
        view_range=np.float32(view_range),
        depth_bias=np.float32(bias),
        coefficients=np.float32(np.c_[(weights - resting) / _reach(resting), mix]),
        views=np.float32(views),
    )


def _reach(resting: np.ndarray) -> np.ndarray:
    """A blink from lids that rest low has less far to go."""
    blinks = np.array([name.startswith("eyeBlink") for name in ARKIT_NAMES])
    return (1 - resting * blinks).clip(0.3)


def _from_rest(expression: np.ndarray, resting: np.ndarray) -> np.ndarray:
    return expression * _reach(resting)[:, None, None]


def _spreader(template: Template) -> np.ndarray:
    """The (V, 478) matrix that spreads moves of the landmarks smoothly over the skin, fading behind the face."""
    stretch = membrane(adjacency(template.faces, len(template.vertices)))
    trust = TRUST.astype(np.float64) ** 2
    trust[where.IRISES] = 0
    pull = template.anchors.T @ scipy.sparse.diags_array(trust)
    _, height, depth = template.vertices.T
    fade = 1e-6 + 0.05 * np.maximum(smoothstep(-0.085, -0.13, depth), smoothstep(-0.14, -0.18, height))
    system = pull @ template.anchors + _BENDING / 36 * stretch @ stretch + _STRETCHING / 6 * stretch
    return splu(scipy.sparse.csc_array(system + scipy.sparse.diags_array(fade))).solve(pull.toarray())


def _with_inner_parts(template: Template, moves: np.ndarray) -> np.ndarray:
    """`moves` of the skin, (V, 3), with the eyeballs carried by their lids and the teeth and tongue by the lips."""
    at_landmarks = template.at_landmarks(moves)
    for part, rim in zip(EYES, where.EYE_RIMS, strict=True):
        moves[template.vertices_of(part)] = at_landmarks[rim].mean(0)
    moves[template.vertices_of(*TEETH, Part.TONGUE)] = at_landmarks[where.LIP_RIM].mean(0)
    return moves


def eye_orbits(template: Template, rest: np.ndarray) -> dict[str, np.ndarray]:
    """The decoder's limits on each vertex's distance from its eye's centre."""
    centres, radii = np.zeros_like(rest), np.tile(np.float32([0, 1000]), (len(rest), 1))
    for part in EYES:
        ball = template.vertices_of(part)
        solution = np.linalg.lstsq(np.c_[2 * rest[ball], np.ones(ball.sum())], (rest[ball] ** 2).sum(1))[0]
        distances = np.linalg.norm(rest - solution[:3], axis=1)
        radius = np.median(distances[ball])
        lids = template.vertices_of(Part.SKIN) & (distances < 2.2 * radius) & (rest[:, 0] * solution[0] > 0)
        centres[ball | lids], radii[ball], radii[lids, 0] = solution[:3], radius, radius + 0.0004
    return {"orbit_centres": centres, "orbit_radii": radii}
