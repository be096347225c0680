"""How far to follow forecasts, going by how the last few seconds' turned out.

They overshoot on motion unlike any that was trained on, and on a tracker's noise.
"""

import numpy as np

MEMORY_S = 5.0
_CREDIT_M_S = 0.001  # the trust that they have before any is checked


def evidence(guessed: np.ndarray, happened: np.ndarray) -> np.ndarray:
    """For moves in metres, (..., 3): how far each went along its forecast, and how far that said, as (2, ...)."""
    sizes = np.linalg.norm(guessed, axis=-1) + 1e-4  # dividing by these keeps a few wild frames from ruling
    return np.stack([(guessed * other).sum(-1) / sizes for other in (happened, guessed)])


def trust(evidence_m_s: np.ndarray) -> np.ndarray:
    """From 0 to 1, given `evidence` that is summed over time."""
    return ((evidence_m_s[0] + _CREDIT_M_S) / (evidence_m_s[1] + _CREDIT_M_S)).clip(0, 1)
