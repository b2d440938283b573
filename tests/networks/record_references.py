"""Writes `*_reference.npz`. It needs `torch`, `transformers` and `timm`, which magjax itself does not."""

from pathlib import Path

import numpy as np

SHAPE = 1, 56, 84, 3
TAPS = 3, 12


def image():
    """In [-1, 1]."""
    return np.sin(np.arange(np.prod(SHAPE)) ** 1.3 / 700).reshape(SHAPE).astype(np.float32)


if __name__ == "__main__":
    import timm
    import torch
    import transformers

    torch.set_grad_enabled(False)
    standard = ((image() + 1) / 2 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    pixels, folder = torch.tensor(standard).float().permute(0, 3, 1, 2), Path(__file__).parent

    model = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    found = model(pixels, output_hidden_states=True)
    tokens = np.stack([model.layernorm(found.hidden_states[tap]).numpy() for tap in TAPS])
    np.savez(folder / "dinov2_reference.npz", tokens=tokens, version=transformers.__version__)

    features = timm.create_model("resnet50.a1_in1k", pretrained=True, num_classes=0).eval()(pixels).numpy()
    np.savez(folder / "resnet50_reference.npz", features=features, version=timm.__version__)
