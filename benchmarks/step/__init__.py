"""Times a whole training step beside the same step in PyTorch."""
