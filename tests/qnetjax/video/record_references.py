"""Running this file writes references.npz. It needs `torch`, `torchvision` and `timm`.

Xception is timm's. I3D is torchvision's GoogLeNet, inflated here. C3D is in neither, and is made of PyTorch's
layers. Each state dict has the names of the published one.
"""

import json
import re
from pathlib import Path

import numpy as np

FILE = Path(__file__).with_name("references.npz")
C3D_NARROWING = 16


def inputs(*shape):
    """In [-1, 1]."""
    return np.random.default_rng(1).uniform(-1, 1, (1, *shape, 3)).astype(np.float32)


INPUTS = {"xception": inputs(43, 43), "i3d": inputs(22, 36, 36), "c3d": inputs(16, 48, 48)}


def random_state(shapes):
    """Scaled so that features neither vanish nor explode."""
    rng, arrays = np.random.default_rng(0), {}
    for name, shape in shapes.items():
        values = 2 * rng.random(shape, np.float32) - 1
        if len(shape) > 1:
            gain = 3 if shape[1] == 1 else 6
            arrays[name] = values * np.float32((gain / np.prod(shape[1:])) ** 0.5)
        else:
            arrays[name] = values / 10 + np.float32(name.endswith(("running_var", "weight")))
    return arrays


def xception():
    model = timm.create_model("legacy_xception", num_classes=0)
    return model, model, lambda name: name


def i3d():
    def same(layer, window, strides, value):
        """TensorFlow's padding."""

        def pad(_, arguments):
            sides = zip(arguments[0].shape[2:], window, strides, strict=True)
            totals = [max((-(-size // stride) - 1) * stride + k - size, 0) for size, k, stride in sides]
            pads = [each for total in totals[::-1] for each in (total // 2, total - total // 2)]
            return nn.functional.pad(arguments[0], pads, value=value)

        layer.register_forward_pre_hook(pad)
        return layer

    def inflated(name, old):
        if isinstance(old, nn.BatchNorm2d):
            return nn.BatchNorm3d(old.num_features, old.eps)
        window, strides = ([int(np.ravel(each)[0])] * 3 for each in (old.kernel_size, old.stride))
        if isinstance(old, nn.Conv2d):
            return same(
                nn.Conv3d(old.in_channels, old.out_channels, window, strides, bias=False), window, strides, 0
            )
        if name in ("maxpool1", "maxpool2"):
            window[0] = strides[0] = 1
        return same(nn.MaxPool3d(window, strides), window, strides, -np.inf)

    flat = torchvision.models.googlenet(aux_logits=False, init_weights=False)
    for name, old in list(flat.named_modules()):
        if isinstance(old, nn.Conv2d | nn.BatchNorm2d | nn.MaxPool2d):
            flat.set_submodule(name, inflated(name, old))
    model = nn.Sequential(OrderedDict(list(flat.named_children())[:-3]))

    def features(x):
        x = model(x)
        return nn.functional.avg_pool3d(x, (2, *x.shape[3:]), 1).mean((2, 3, 4))

    def renamed(name):
        for old, new in {
            "conv1.": "Conv3d_1a_7x7.",
            "conv2.": "Conv3d_2b_1x1.",
            "conv3.": "Conv3d_2c_3x3.",
        }.items():
            name = name.replace(old, new)
        name = re.sub(r"inception(\d)(\w)", lambda m: f"Mixed_{m[1]}{chr(ord(m[2]) + 1)}", name)
        name = re.sub(
            r"branch(\d)(\.[01])?", lambda m: f"b{int(m[1]) - 1}{'ab'[int(m[2][1])] if m[2] else ''}", name
        )
        return name.replace(".conv.", ".conv3d.")

    return model, features, renamed


def c3d():
    layers, width = OrderedDict(), 3
    for name, outputs in zip(
        ("1a", "2a", "3a", "3b", "4a", "4b", "5a", "5b"), (64, 128, 256, 256, 512, 512, 512, 512), strict=True
    ):
        conv, width = nn.Conv3d(width, outputs // C3D_NARROWING, 3, padding=1), outputs // C3D_NARROWING
        layers[f"conv{name}"] = nn.Sequential(OrderedDict(conv=conv, relu=nn.ReLU()))
        if name not in ("3a", "4a", "5a"):
            layers[f"pool{name}"] = nn.MaxPool3d(
                (1, 2, 2) if name == "1a" else 2, padding=(0, 1, 1) if name == "5b" else 0
            )
    dense = 4096 // C3D_NARROWING
    layers.update(flat=nn.Flatten(), fc6=nn.Linear(4 * width, dense), relu6=nn.ReLU())
    layers.update(fc7=nn.Linear(dense, dense), relu7=nn.ReLU())
    model, mean = nn.Sequential(layers), torch.tensor([104, 117, 128]).reshape(3, 1, 1, 1)
    return model, lambda x: model((x + 1) * 127.5 - mean), lambda name: name


if __name__ == "__main__":
    from collections import OrderedDict

    import timm
    import torch
    import torchvision
    from torch import nn

    torch.set_grad_enabled(False)
    recorded = {}
    for build in xception, i3d, c3d:
        (model, features, renamed), kind = build(), build.__name__
        state = {renamed(name): values for name, values in model.eval().state_dict().items() if values.ndim}
        shapes = {name: list(values.shape) for name, values in state.items()}
        for name, values in random_state(shapes).items():
            state[name].copy_(torch.tensor(values))
        x = torch.tensor(INPUTS[kind]).movedim(-1, 1)
        recorded |= {kind: features(x).numpy(), f"{kind}_shapes": np.bytes_(json.dumps(shapes))}
        print(kind, sum(each.numel() for each in model.parameters()), "parameters")
        if kind == "xception":
            recorded["block2"] = nn.Sequential(*list(model.children())[:8])(x).movedim(1, -1).numpy()
    np.savez_compressed(FILE, **recorded, versions=[timm.__version__, torchvision.__version__])
