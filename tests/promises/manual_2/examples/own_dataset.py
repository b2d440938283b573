"""Your own data set: registered, prepared and evaluated on.

`python own_dataset.py` makes a tiny download and does all that in a few seconds. The same file is a plug-in:

    magjax --config=mag_demo --config.data.dataset=patches --config.data.source=patches \\
        --plugin=own_dataset.py
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import magjax


@magjax.register_dataset("patches")
def patches(folder: Path) -> Iterator[dict[str, Any]]:
    for scene in sorted(folder.glob("scene_*")):
        # A forgery stays in the split of the photo that it was made from.
        yield {"image": scene / "photo.png", "label": 0, "group": scene.name}
        yield {"image": scene / "forged.png", "mask": scene / "mask.png", "label": 1, "group": scene.name}


def make_download(folder: Path) -> None:
    """Smooth pictures, and copies with a noisy patch."""
    rng = np.random.default_rng(0)
    for number in range(20):
        photo = rng.normal(60 + 5 * number, 1, (128, 128, 3))
        mask = np.roll(np.pad(np.ones((48, 48)), (0, 80)), rng.integers(80, size=2), (0, 1))
        forged = photo + mask[..., None] * rng.normal(0, 12, photo.shape)
        (scene := folder / f"scene_{number:02}").mkdir(parents=True, exist_ok=True)
        for name, pixels in {"photo": photo, "forged": forged, "mask": 255 * mask}.items():
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(scene / f"{name}.png")


if __name__ == "__main__":
    make_download(Path("patches"))
    print(f"Prepared in {magjax.prepare('patches', 'patches', data_dir='prepared').folder}")
    figures = magjax.evaluate("patches_out", dataset="patches", data_dir="prepared", models=["noi"])
    print(f"NOI's average precision on the test split: {figures['noi']['ap']:.2f}")
