"""Which of MediaPipe's 478 face landmarks are where. Sides are the subject's own, left first."""

import numpy as np

# Paired across the opening, from corner to corner.
UPPER_LIDS = np.array([[466, 388, 387, 386, 385, 384, 398], [246, 161, 160, 159, 158, 157, 173]])
LOWER_LIDS = np.array([[249, 390, 373, 374, 380, 381, 382], [7, 163, 144, 145, 153, 154, 155]])
UPPER_LIP = np.array([191, 80, 81, 82, 13, 312, 311, 310, 415])
LOWER_LIP = np.array([95, 88, 178, 87, 14, 317, 402, 318, 324])

EYE_CORNERS = np.array([[263, 362], [33, 133]])  # outer, inner
MOUTH_CORNERS = np.array([308, 78])
IRISES = np.array([[473, 474, 475, 476, 477], [468, 469, 470, 471, 472]])  # centre, then +X, +Y, -X and -Y of it
OUTER_LIPS = np.array([61, 185, 40, 39, 37, 0, 267, 269, 270, 409, 291, 375, 321, 405, 314, 17, 84, 181, 91, 146])
BROWS = np.array([[276, 283, 282, 295, 285, 336, 296, 334, 293, 300], [46, 53, 52, 65, 55, 107, 66, 105, 63, 70]])
EYE_SOCKETS = np.array([
    [359, 467, 260, 259, 257, 258, 286, 414, 463, 341, 256, 252, 253, 254, 339, 255],
    [130, 247, 30, 29, 27, 28, 56, 190, 243, 112, 26, 22, 23, 24, 110, 25],
])  # fmt: skip
CHEEKS = np.array([50, 280, 101, 330, 205, 425, 187, 411, 4, 195])  # and nose: skin that is seldom covered
OVAL = np.array([
    10, 338, 297, 332, 284, 251, 389, 356, 454, 323, 361, 288, 397, 365, 379, 378, 400, 377,
    152, 148, 176, 149, 150, 136, 172, 58, 132, 93, 234, 127, 162, 21, 54, 103, 67, 109,
])  # fmt: skip

EYE_RIMS = np.concatenate([UPPER_LIDS, LOWER_LIDS, EYE_CORNERS], axis=1)
LIP_RIM = np.concatenate([UPPER_LIP, LOWER_LIP, MOUTH_CORNERS])
# The landmarks that lie on an edge in the picture. The tracker infers the others from these.
FEATURES = np.concatenate([EYE_RIMS.ravel(), LIP_RIM, OUTER_LIPS, IRISES.ravel(), BROWS.ravel()])
