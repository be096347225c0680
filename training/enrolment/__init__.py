"""From a camera, a video, photos or a capture rig to an avatar."""
