"""qnetjax --config=configs/patch_forensics.py --config.data.source=FFIW10K-v1-release

The PatchForensics baseline: Xception up to its second block, from random weights, with face labels and a loss
at every patch. The size and Adam 1e-3 are those of chail/patch-forensics.
"""

from ml_collections import ConfigDict

from forensics_core.config import load_config


def get_config() -> ConfigDict:
    return load_config(
        "ffiw",
        {
            "data.size": 299,
            "data.frames": 1,
            "encoder.kind": "patch_forensics",
            "encoder.imagenet": False,
            "encoder.blocks": 2,
            "aggregator.kind": "patches",
            "loss.video": 0.0,
            "loss.track": 1.0,
            "loss.entropy": 0.0,
            "optimiser.learning_rate": 1e-3,
        },
    )
