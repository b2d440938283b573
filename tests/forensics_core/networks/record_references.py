"""Writes `*_reference.npz`. It needs `torch`, `transformers`, `timm` and `torch-fidelity`.

Given `generated`, it writes only that one, for which `timm` is enough.
"""

import json
import sys
from pathlib import Path
from unittest import mock

import numpy as np

SHAPE = 1, 56, 84, 3
TAPS = 3, 12


def image():
    """In [-1, 1]."""
    return np.sin(np.arange(np.prod(SHAPE)) ** 1.3 / 700).reshape(SHAPE).astype(np.float32)


def random_inception(shapes):
    """Weights of the reference's names and shapes, scaled so that features neither vanish nor explode."""
    rng, arrays = np.random.default_rng(0), {}
    for name, shape in shapes.items():
        values = rng.standard_normal(shape, np.float32)
        if len(shape) > 1:
            arrays[name] = values * np.float32((2 / np.prod(shape[1:])) ** 0.5)
        else:
            arrays[name] = values / 10 + np.float32(name.endswith(("running_var", "bn.weight")))
    return arrays


def photo():
    return ((image()[0] + 1) * 127.5).astype(np.uint8)


def record_inception():
    import torch
    from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3 as Reference

    with mock.patch("torch.load"), mock.patch.object(Reference, "load_state_dict"):
        model = Reference("", ["2048"], "unused")
    shapes = {name: list(values.shape) for name, values in model.state_dict().items() if values.ndim}
    model.load_state_dict({k: torch.tensor(v) for k, v in random_inception(shapes).items()}, strict=False)
    (features,) = model.eval()(torch.tensor(photo()).permute(2, 0, 1)[None])
    path = Path(__file__).with_name("inception_reference.npz")
    np.savez_compressed(path, features=features.detach().numpy(), shapes=json.dumps(shapes))


def random_vit(shapes):
    return {
        name: values + name.endswith(("norm.weight", "norm1.weight", "norm2.weight"))
        for name, values in random_inception(shapes).items()
    }


def wide_photo():
    """Of a size at which the resizing and the crop both round."""
    shape = 301, 457, 3
    return (127.5 + 127.5 * np.sin(np.arange(np.prod(shape)) ** 1.1 / 90)).reshape(shape).astype(np.uint8)


def record_generated():
    """Community Forensics' network and preprocessing, on random weights under its names."""
    import timm
    import torch
    from PIL import Image
    from torchvision import transforms

    recorded = {"version": timm.__version__}
    for side, resized, depth in (224, 256, 12), (384, 440, 1):
        model = torch.nn.ModuleDict(
            {"vit": timm.create_model(f"vit_small_patch16_{side}", num_classes=1, depth=depth)}
        )
        shapes = {name: list(values.shape) for name, values in model.state_dict().items()}
        model.load_state_dict({name: torch.tensor(values) for name, values in random_vit(shapes).items()})
        crop = transforms.CenterCrop(side)(transforms.Resize(resized)(Image.fromarray(wide_photo())))
        pixels = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))(
            transforms.ToTensor()(crop)
        )
        recorded |= {
            f"shapes{side}": json.dumps(shapes),
            f"logit{side}": model["vit"].eval()(pixels[None]).item(),
            f"crop{side}": np.asarray(crop)[::13, ::13],
        }
    np.savez_compressed(Path(__file__).with_name("generated_reference.npz"), **recorded)


if __name__ == "__main__":
    record_generated()
    if sys.argv[1:] == ["generated"]:
        sys.exit()
    record_inception()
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
