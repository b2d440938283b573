import json
import os
import shutil

import pytest
from PIL import Image

from tests.exchange.record_references import FOLDER, MEAN, STD, photo

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
DESCRIPTIONS = {
    "localiser": {
        "task": "splices",
        "layout": "NCHW",
        "channels": "BGR",
        "range": [0, 1],
        "mean": MEAN,
        "std": STD,
        "filter": "bilinear",
        "map": {"output": "mask", "values": "logits", "channel": 1},
        "score": {"output": "fake", "values": "probabilities"},
    },
    "classifier": {
        "task": "splices",
        "layout": "NCHW",
        "channels": "RGB",
        "range": [-1, 1],
        "short_side": 36,
        "filter": "bicubic",
        "score": {"values": "logits", "channel": 1},
    },
}


@pytest.fixture
def published(tmp_path, monkeypatch):
    """Makes a folder of one of PyTorch's networks in the working directory, beside photo.png."""
    monkeypatch.chdir(tmp_path)
    Image.fromarray(photo()).save("photo.png")

    def make(network="localiser", folder=None, **changes):
        (folder := tmp_path / (folder or network)).mkdir(exist_ok=True)
        shutil.copyfile(FOLDER / f"{network}.onnx", folder / "net.onnx")
        (folder / "model.json").write_text(json.dumps(DESCRIPTIONS[network] | changes))
        return folder.name

    return make
