"""HDR video, as phones record it, brought down to ordinary sRGB.

Shown as it is, an HLG or PQ signal looks grey and washed out. The curves and the level of white follow ITU-R BT.2100
and BT.2408. Each curve is a table and acts on a channel at a time, which is fast and leaves skin tones as they are.
"""

from functools import cache

import cv2
import numpy as np

PQ, HLG = 16, 18  # FFmpeg's numbers for the transfer characteristics
_WHITE_NITS = 203
_HLG_PEAK_NITS, _HLG_SYSTEM_GAMMA = 1000, 1.2
_HEADROOM = 5  # linear light is held in 16 bits, up to this many times white
_KNEE = 0.7  # of white; brighter light is squeezed into what is left
_BT2020_TO_BT709 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])


def to_srgb(signal: np.ndarray, transfer: int) -> np.ndarray:
    """(h, w, 3) uint8 sRGB from a full-range uint16 BT.2020 `signal` whose `transfer` is PQ or HLG."""
    light: np.ndarray = cv2.transform(_to_light(transfer)[signal], _BT2020_TO_BT709)
    return _from_light()[light]


@cache
def _to_light(transfer: int) -> np.ndarray:
    signal = np.linspace(0, 1, 2**16)
    if transfer == PQ:
        power = signal ** (1 / 78.84375)
        nits = 10000 * ((power - 0.8359375).clip(min=0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)
    else:
        scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        nits = _HLG_PEAK_NITS * scene**_HLG_SYSTEM_GAMMA
    return np.rint((nits / (_WHITE_NITS * _HEADROOM)).clip(max=1) * 65535).astype(np.uint16)


@cache
def _from_light() -> np.ndarray:
    light = np.linspace(0, _HEADROOM, 2**16)
    light = np.where(light < _KNEE, light, _KNEE + (1 - _KNEE) * np.tanh((light - _KNEE) / (1 - _KNEE)))
    encoded = np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return np.rint(encoded * 255).astype(np.uint8)
