"""The check of a new machine, which `make accelerator-check` runs."""
