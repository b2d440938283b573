"""`make accelerator-check`."""
