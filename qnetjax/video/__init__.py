"""The multi-person detector of swapped faces, and its baselines."""
