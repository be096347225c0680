"""Lip shapes from a voice, a block at a time, with no look ahead.

The jaw follows loudness above the nasal murmur, and the first formant. The balance of low and high resonances tells a
rounded vowel from a spread one.
"""

import math

import numpy as np

from ...scene.face.arkit import marked

# ARKit weights for an open, a round and a spread mouth. With none of them, it is closed.
_MOUTHS = (
    {"jawOpen": 0.42, "mouthLowerDown*": 0.25, "mouthUpperUp*": 0.14},
    {"jawOpen": 0.1, "mouthFunnel": 0.4, "mouthPucker": 0.55},
    {"jawOpen": 0.08, "mouthLowerDown*": 0.4, "mouthUpperUp*": 0.22, "mouthStretch*": 0.3, "mouthSmile*": 0.14},
)
SHAPES = np.array([sum(gain * marked(names) for names, gain in mouth.items()) for mouth in _MOUTHS])
_EDGES_HZ = np.array([200, 320, 440, 560, 700, 850, 1000, 1200, 1450, 1750, 2100, 2600, 3300, 4200, 5500, 8000])
_MIDDLES_HZ = np.sqrt(_EDGES_HZ[1:] * _EDGES_HZ[:-1])
_FIRST = _MIDDLES_HZ < 1000
# All the bands; those that shut lips muffle; and those of a back and of a front vowel's second formant.
_GROUPS_HZ = (200, 8000), (560, 8000), (560, 1200), (1750, 3300)
_GROUPS = np.array([(low < _MIDDLES_HZ) & (high > _MIDDLES_HZ) for low, high in _GROUPS_HZ], float)
_WINDOW_S, _NOISE_S, _WARM_UP_S = 0.032, 2.5, 0.06
_NOISE_MARGIN = 3.0  # the quietest moment of a steady noise is this far under its loud ones
_QUIETEST_PEAK_DB, _PEAK_FALL_DB_S = -30.0, 3.0
_OPENING_S, _CLOSING_S = 0.02, 0.05


def _ramp(low: float, high: float, value: float) -> float:
    return min(max((value - low) / (high - low), 0.0), 1.0)


class Lips:
    def __init__(self, rate: int, block: int) -> None:
        self.shares = np.zeros(len(SHAPES))  # of SHAPES, each from 0 to 1
        self._step_s, length = block / rate, round(_WINDOW_S * rate)
        self._samples, self._window = np.zeros(length), np.hanning(length) / (length * 32768) * math.sqrt(16 / 3)
        self._bins = np.rint(_EDGES_HZ * _WINDOW_S).astype(int)
        self._recent = np.full((round(_NOISE_S / self._step_s), len(_MIDDLES_HZ)), np.inf)
        self._smoothed, self._heard, self._peak_db = np.zeros(len(_MIDDLES_HZ)), 0, _QUIETEST_PEAK_DB

    def hear(self, samples: np.ndarray) -> None:
        """Take the next block of int16 samples."""
        self._samples = np.concatenate([self._samples, samples])[-len(self._window) :]
        wanted = self._shares(self._above_noise()) if samples.any() else np.zeros(len(SHAPES))
        lag_s = np.where(wanted > self.shares, _OPENING_S, _CLOSING_S)
        self.shares = wanted + (self.shares - wanted) * np.exp(-self._step_s / lag_s)

    def _above_noise(self) -> np.ndarray:
        """Each band's power above the noise floor. Silent blocks skip this, so muting does not reset the floor."""
        spectrum = np.fft.rfft(self._samples * self._window)[: self._bins[-1]]
        power = np.add.reduceat(spectrum.real**2 + spectrum.imag**2, self._bins[:-1])
        self._heard += 1
        if self._heard * self._step_s <= _WARM_UP_S:  # a device fades in
            self._smoothed = power
            return 0 * power
        self._smoothed += 0.4 * (power - self._smoothed)
        self._recent[self._heard % len(self._recent)] = self._smoothed
        noise = _NOISE_MARGIN * self._recent.min(0)
        return (power - noise).clip(0) * _ramp(2.5, 5, (power / (noise + 1e-12)).clip(max=20).mean())

    def _shares(self, power: np.ndarray) -> np.ndarray:
        whole_db, bright_db, back_db, front_db = (10 * math.log10(each + 1e-12) for each in (_GROUPS @ power).tolist())
        self._peak_db = max(self._peak_db - _PEAK_FALL_DB_S * self._step_s, whole_db, _QUIETEST_PEAK_DB)
        voiced, parted = _ramp(-26, -10, whole_db - self._peak_db), _ramp(-34, -10, bright_db - self._peak_db)
        first_hz = float(power[_FIRST] @ _MIDDLES_HZ[_FIRST] / (power[_FIRST].sum() + 1e-15))
        jaw = 0.25 + 0.75 * voiced * _ramp(330, 720, first_hz) * _ramp(-22, -12, back_db - whole_db)  # not in a hiss
        backed = _ramp(-6, -14, front_db - back_db) * _ramp(-12, -22, front_db - whole_db) * _ramp(740, 560, first_hz)
        fronted = _ramp(-10, 4, front_db - back_db) * _ramp(-24, -14, front_db - whole_db)
        return parted * np.array([jaw, voiced * backed, fronted])
