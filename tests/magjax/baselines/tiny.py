"""The learned baselines at their smallest. The fault runs fork after this import: keep JAX out."""

TINY_MANTRA = {
    "trace_widths": (4,),
    "pool": 4,
    "anomaly_width": 2,
    "windows": (3,),
    "lstm_width": 1,
    "head_kernel": 1,
}
TINY_MANTRA = {f"annotator.{key}": value for key, value in TINY_MANTRA.items()}
TINY_MANTRA |= {"num_steps": 2, "batch_size": 1, "log_every": 1, "validate_every": 1, "threads": 1}
TINY_MANTRA |= {"data.size": 32, "data.samples": True, "data.validation_examples": 1}

TINY_LSC = {"depth": 18, "stages": 1, "imagenet": False, "embedding": 4, "widths": (8,), "attributes": 5}
TINY_LSC = {f"network.{key}": value for key, value in (TINY_LSC | {"verdict_width": 8}).items()}
TINY_LSC |= {"num_steps": 2, "threads": 1, "data.size": 16, "data.group": 3, "data.validation_examples": 1}
