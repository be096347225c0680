"""Which of MediaPipe's 33 pose landmarks are where. Sides are the subject's own, left first."""

from .skeleton import ANKLES, ELBOWS, KNEES, SHOULDERS, THIGHS, WRISTS

POSE_POINTS = 33
NOSE, EYES, EARS = 0, (2, 5), (7, 8)
LITTLE_KNUCKLES, INDEX_KNUCKLES = (17, 18), (19, 20)
# The landmark at each of the skeleton's joints that has one.
LANDMARK_OF = dict(
    zip((*SHOULDERS, *ELBOWS, *WRISTS, *THIGHS, *KNEES, *ANKLES), (*range(11, 17), *range(23, 29)), strict=True)
)
SHOULDER_POINTS, ELBOW_POINTS, WRIST_POINTS, HIP_POINTS = (
    [LANDMARK_OF[joint] for joint in pair] for pair in (SHOULDERS, ELBOWS, WRISTS, THIGHS)
)
