"""Named indices: of the skeleton's 19 joints, and of MediaPipe's 33 pose landmarks. Each pair is (left, right)."""

HIPS, SPINE, CHEST, NECK, HEAD = range(5)
COLLARS, SHOULDERS, ELBOWS, WRISTS = (5, 9), (6, 10), (7, 11), (8, 12)
THIGHS, KNEES, ANKLES = (13, 16), (14, 17), (15, 18)
POSE_POINTS = 33
NOSE, EYES, EARS = 0, (2, 5), (7, 8)
SHOULDER_POINTS, ELBOW_POINTS, WRIST_POINTS, HIP_POINTS = [11, 12], [13, 14], [15, 16], [23, 24]
LITTLE_KNUCKLES, INDEX_KNUCKLES = (17, 18), (19, 20)
_MARKED = *SHOULDERS, *ELBOWS, *WRISTS, *THIGHS, *KNEES, *ANKLES  # the joints that have a landmark
LANDMARK_OF = dict(zip(_MARKED, (*range(11, 17), *range(23, 29)), strict=True))
