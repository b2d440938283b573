"""Q-Net: how convincing a synthetic face is."""
