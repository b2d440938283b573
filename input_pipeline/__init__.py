"""Files to NumPy batches. Nothing here imports JAX."""

__all__: list[str] = []
