"""The kind of device that a function is traced for, by which layers and batches choose their forms."""

import jax


def on_cpu() -> bool:
    """It follows `jax.default_device`, so a machine with an accelerator can run the CPU's forms too."""
    device = jax.default_device.value or jax.default_backend()
    return getattr(device, "platform", device) == "cpu"
