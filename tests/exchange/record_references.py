"""Writes the two networks in `from_pytorch/`, and PyTorch's results with them. It needs `torch`."""

from pathlib import Path

import numpy as np
from PIL import Image

FOLDER = Path(__file__).with_name("from_pytorch")
MEAN, STD = [0.406, 0.456, 0.485], [0.225, 0.224, 0.229]  # ImageNet's, in the order blue, green, red


def photo():
    """Its channels differ, so that their order matters."""
    rows, columns, channels = np.indices((90, 130, 3))
    return (127 + 120 * np.sin(rows / (5 + 4 * channels) + columns**1.2 / (30 - 9 * channels))).astype("u1")


def main():
    import torch
    from torch import nn

    class Localiser(nn.Module):
        """Takes one picture, and gives two classes' logits at half its size and the chance of a forgery."""

        def __init__(self):
            super().__init__()
            self.body = nn.Sequential(nn.Conv2d(3, 6, 3, 2, 1), nn.ReLU(), nn.Conv2d(6, 2, 3, 1, 1))

        def forward(self, x):
            logits = 8 * self.body(x)
            return logits, logits[:, 1].mean().sigmoid()

    def tensor(pixels):
        return torch.tensor(np.array(pixels)).permute(2, 0, 1)[None] / 255

    torch.manual_seed(0)
    localiser = Localiser().eval()
    classifier = nn.Sequential(nn.Conv2d(3, 4, 5, 3), nn.Tanh(), nn.Flatten(), nn.Linear(400, 2)).eval()
    image = Image.fromarray(photo())
    stretched = tensor(image.resize((64, 48), Image.Resampling.BILINEAR)).flip(1)
    stretched = (stretched - torch.tensor(MEAN)[:, None, None]) / torch.tensor(STD)[:, None, None]
    # This is what torchvision's Resize(36) and CenterCrop(32) do.
    cropped = tensor(image.resize((52, 36), Image.Resampling.BICUBIC).crop((10, 2, 42, 34))) * 2 - 1

    FOLDER.mkdir(exist_ok=True)
    options = {"dynamo": False, "input_names": ["image"]}
    torch.onnx.export(
        localiser, stretched, FOLDER / "localiser.onnx", output_names=["mask", "fake"], **options
    )
    torch.onnx.export(classifier, cropped, FOLDER / "classifier.onnx", dynamic_axes={"image": [0]}, **options)
    with torch.no_grad():
        logits, fake = localiser(stretched)
        mask = nn.functional.interpolate(logits.softmax(1), (90, 130), mode="bilinear")[0, 1]
        classes = classifier(cropped).softmax(1)[0]
    np.savez_compressed(FOLDER / "reference.npz", mask=mask.half(), fake=fake, classes=classes)


if __name__ == "__main__":
    main()
