"""qnetjax --config=configs/tsn.py --config.data.source=FFIW10K-v1-release

The TSN baseline: a frame from each of three segments through ResNet-50, logits averaged, with face labels.
The optimiser is that of ffiw.py.
"""

from ml_collections import ConfigDict

from forensics_core.config import load_config


def get_config() -> ConfigDict:
    return load_config(
        "ffiw",
        {
            "data.frames": 3,
            "data.segments": True,
            "aggregator.kind": "plain",
            "loss.video": 0.0,
            "loss.track": 1.0,
            "loss.entropy": 0.0,
        },
    )
