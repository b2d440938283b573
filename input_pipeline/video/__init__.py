"""From video files to face tracks."""
