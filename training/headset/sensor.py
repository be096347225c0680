"""What a cheap camera does to a drawn picture: framing, uneven light, focus, exposure, noise and compression."""

import cv2
import numpy as np

_LEVELS = np.arange(256, dtype=np.float32) / 255
_NOISE = np.random.default_rng(0).standard_normal(1 << 21, np.float32)


def photographed(
    drawn: np.ndarray, placements: np.ndarray, side_px: int, rng: np.random.Generator, harshness: float
) -> tuple[np.ndarray, np.ndarray]:
    """One camera's pictures, (N, side_px, side_px) uint8, and their placements, from the darkroom's."""
    count, source_px, between = len(drawn), drawn.shape[1], rng.uniform
    turn, zoom = rng.normal(0, 0.05), between(1.03, 1.2) * np.exp(rng.normal(0, 0.05, 2))
    linear = zoom[:, None] * np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    shift = rng.normal(0, 0.05, 2)
    to_pixels = linear * side_px / source_px
    warp = np.c_[to_pixels, (shift + 1) * side_px / 2 - 0.5 - to_pixels.sum(1) * (source_px - 1) / 2]
    blur_px = harshness * side_px / 34 * rng.random() ** 2.5
    pictures = np.empty((count, side_px, side_px), np.uint8)
    for picture, source in zip(pictures, drawn, strict=True):
        cv2.warpAffine(source, warp, (side_px, side_px), picture, borderMode=cv2.BORDER_REPLICATE)
        if blur_px > 0.35:
            cv2.GaussianBlur(picture, (0, 0), blur_px, picture)

    light = cv2.resize(rng.normal(0, harshness * between(0, 0.3), (4, 4)).astype(np.float32), (side_px, side_px))
    lit = pictures * np.exp(light)
    if rng.random() < 0.15 * harshness:
        _cover_an_edge(lit, rng)
    middle = slice(side_px // 4, -side_px // 4)
    gain = np.exp(harshness * rng.normal(0, 0.2)) * 150 / (lit[0, middle, middle].mean() + 5)
    levels = cv2.convertScaleAbs(lit.reshape(-1, side_px), alpha=gain)
    fog = harshness * between(0, 0.65) ** 2
    curve = (fog + (1 - fog) * _LEVELS ** np.exp(harshness * between(-0.4, 0.9))) * (255 - harshness * between(0, 150))
    start = rng.integers(len(_NOISE) // 2)
    noise = np.resize(_NOISE[start : start + levels.size], levels.shape)
    levels = cv2.addWeighted(
        cv2.LUT(levels, curve.astype(np.float32)), 1, noise, between(0.7, 2.2) ** 2, 0, dtype=cv2.CV_8U
    )
    if rng.random() < 0.2 * harshness:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(between(40, 90))]
        for rows in np.split(levels, count):
            rows[:] = np.asarray(cv2.imdecode(cv2.imencode(".jpg", rows, quality)[1], cv2.IMREAD_GRAYSCALE))

    moved = placements.copy()
    moved[:, :8] = (placements[:, :8].reshape(-1, 4, 2) @ linear.T).reshape(-1, 8)
    moved[:, 6:8] += shift
    return levels.reshape(count, side_px, side_px), moved


def _cover_an_edge(pictures: np.ndarray, rng: np.random.Generator) -> None:
    """The rim of a lens, the frame of a pair of glasses, or a cheek that the lamp burns out."""
    across, angle = np.linspace(-1, 1, pictures.shape[1], dtype=np.float32), rng.uniform(0, 2 * np.pi)
    beyond = np.cos(angle) * across + np.sin(angle) * across[:, None] - rng.uniform(0.45, 1)
    share = np.minimum(beyond * rng.uniform(4, 20), (rng.uniform(0.3, 1.2) ** 3 - beyond) * 15).clip(0, 1)
    pictures += share.astype(np.float32) * (np.float32(pictures[0].mean() * rng.uniform(0, 1.8)) - pictures)
