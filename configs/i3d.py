"""qnetjax --config=configs/i3d.py --config.data.source=FFIW10K-v1-release --config.data.pretrained=FILE

The I3D baseline: 64 consecutive frames of 224×224, with face labels. FILE has the Kinetics weights of
piergiaj/pytorch-i3d. The sizes of a batch and a bag, and the optimiser, are our choices.
"""

from ml_collections import ConfigDict

from forensics_core.config import load_config


def get_config() -> ConfigDict:
    return load_config(
        "ffiw",
        {
            "batch_size": 8,
            "micro_batch_size": 4,  # over which batch norm takes its statistics
            "threads": 4,
            "data.tracks": 2,
            "data.frames": 64,
            "data.rate": 60,
            "encoder.kind": "i3d",
            "aggregator.kind": "plain",
            "loss.video": 0.0,
            "loss.track": 1.0,
            "loss.entropy": 0.0,
        },
    )
