"""Finding and decoding the files that users bring: images, videos, masks and tables."""
