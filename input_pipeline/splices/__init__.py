"""Training examples for splice detectors: from labelled images, or composed on the fly from any photos."""
