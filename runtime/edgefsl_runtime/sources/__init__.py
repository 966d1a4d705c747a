"""Photos, video files, cameras and streams."""
