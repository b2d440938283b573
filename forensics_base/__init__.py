"""What every other package may use: errors, registries, progress, storage and threads. It needs no JAX."""
