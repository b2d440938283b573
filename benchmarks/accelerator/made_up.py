"""Any shipped config at its own size, on files made from the demo's photos and with random weights."""

import json
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from forensics_core.config import flatten, load_config
from input_pipeline.media.images import encode
from input_pipeline.media.pixels import resize
from input_pipeline.splices.cutouts import sample_photos

_PHOTOS, _CLASSES, _SIDE = 40, 10, 512


def write_files(folder: Path) -> None:
    """Writes photos with one object each. They also serve as streets, and as real and swapped faces."""
    sources, rng = sample_photos(), np.random.default_rng(0)
    for kind in "real", "fake":
        (folder / "files" / kind).mkdir(parents=True)
        for index in range(_PHOTOS):
            top, left = rng.integers(100, size=2)
            pixels = resize(sources[index % len(sources)].pixels()[top:, left:], _SIDE, _SIDE)
            (folder / "files" / kind / f"{index}.jpg").write_bytes(encode(pixels, "JPEG"))
    shape = {"segmentation": [[100, 100, 400, 100, 250, 400]], "bbox": [100, 100, 300, 300], "area": 45_000}
    coco = {
        "categories": [{"id": index, "name": f"class {index}"} for index in range(_CLASSES)],
        "images": [
            {"id": i, "file_name": f"{i}.jpg", "width": _SIDE, "height": _SIDE} for i in range(_PHOTOS)
        ],
        "annotations": [{"image_id": i, "category_id": i % _CLASSES, **shape} for i in range(_PHOTOS)],
    }
    (folder / "instances.json").write_text(json.dumps(coco))


def config_of(name: str, folder: Path, steps: int) -> ConfigDict:
    """Returns a shipped config that reads what `write_files` wrote to `folder`."""
    files = folder / "files"
    settings = {f"{section}.imagenet": False for section in ("annotator", "network", "qnet", "encoder")} | {
        "num_steps": steps,
        "data.data_dir": folder / "prepared" / name,
        "data.annotations": folder / "instances.json",
        "data.samples": True,
        "data.photos": files / "real",
        "data.modern": files / "real",
        "data.retro": files / "fake",
        "data.crops": files,
        "data.face_model": "cascade",
        "data.validation_share": 0.2,
    }
    keys = dict(flatten(load_config(name)))
    return load_config(name, {key: value for key, value in settings.items() if key in keys})
