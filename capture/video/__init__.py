"""Pictures from cameras, video files, streams and photos."""
