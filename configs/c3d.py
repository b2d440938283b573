"""qnetjax --config=configs/c3d.py --config.data.source=FFIW10K-v1-release --config.data.pretrained=FILE

The C3D baseline: 16 consecutive frames of 112×112, with face labels. FILE has the Sports-1M weights of
MMAction2. The sizes of a batch and a bag, and the optimiser, are our choices.
"""

from ml_collections import ConfigDict

from forensics_core.config import load_config


def get_config() -> ConfigDict:
    return load_config(
        "ffiw",
        {
            "batch_size": 16,
            "data.size": 112,
            "data.tracks": 2,
            "data.frames": 16,
            "data.rate": 60,
            "encoder.kind": "c3d",
            "aggregator.kind": "plain",
            "loss.video": 0.0,
            "loss.track": 1.0,
            "loss.entropy": 0.0,
        },
    )
