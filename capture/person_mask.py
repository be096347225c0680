"""Which pixels are a person, by MediaPipe's selfie segmentation."""

import cv2
import numpy as np

from .model_files import PERSON_SEGMENTER, model_path
from .network import Network


class PersonMask:
    def __init__(self) -> None:
        self._network = Network(model_path(PERSON_SEGMENTER).read_bytes())

    def of(self, image: np.ndarray) -> np.ndarray:
        """(height, width) float32, 0 on the background and 1 on a person, for a uint8 RGB `image`.

        The network sees 256 x 256 pixels, so a square head-and-shoulders crop gives the finest edge.
        """
        (height, width), side = image.shape[:2], self._network.side
        sampling = cv2.INTER_AREA if max(height, width) > side else cv2.INTER_LINEAR
        (mask,) = self._network.run(cv2.resize(image, (side, side), interpolation=sampling))
        return cv2.resize(mask[0, :, :, 0], (width, height)).clip(0, 1)
