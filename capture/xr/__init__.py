"""What an OpenXR runtime tracks: head, controllers, hands and face."""
