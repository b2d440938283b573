"""What every model needs: the training loop, devices, checkpoints, backbones and reports."""

__all__: list[str] = []
