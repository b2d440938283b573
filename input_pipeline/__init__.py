"""Turns the files that users bring into NumPy batches. Nothing here imports JAX."""

__all__: list[str] = []
