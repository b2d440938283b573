"""From a photo to a map and a score, and the `detect` command."""
