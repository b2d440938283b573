"""Writes `dinov2_reference.npz`. It needs `torch` and `transformers`, which magjax itself does not."""

from pathlib import Path

import numpy as np

SHAPE = 1, 56, 84, 3
TAPS = 3, 12


def image():
    """In [-1, 1]."""
    return np.sin(np.arange(np.prod(SHAPE)) ** 1.3 / 700).reshape(SHAPE).astype(np.float32)


if __name__ == "__main__":
    import torch
    import transformers

    model = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    standard = ((image() + 1) / 2 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    with torch.no_grad():
        found = model(torch.tensor(standard).float().permute(0, 3, 1, 2), output_hidden_states=True)
        tokens = np.stack([model.layernorm(found.hidden_states[tap]).numpy() for tap in TAPS])
    np.savez(
        Path(__file__).with_name("dinov2_reference.npz"), tokens=tokens, version=transformers.__version__
    )
