"""MediaPipe's face, pose and hand networks, and the tracking around them."""
