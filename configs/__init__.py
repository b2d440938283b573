"""Shipped configs. `--config=NAME` finds them without a checkout."""
