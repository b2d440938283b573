"""qnetjax --config=configs/ffiw_dino.py --config.data.real=FACES_DIR,VIDEOS_DIR

The paper's aggregation on the frozen encoder of `self_blends`, from bag labels alone. A bag has one to four
people, of whom none or one is self-blended.
"""

from ml_collections import ConfigDict

from forensics_core.config import load_config


def get_config() -> ConfigDict:
    return load_config(
        "self_blends",
        {
            "num_steps": 800,
            "batch_size": 32,
            "micro_batch_size": 32,
            "crowd_discount": 0.0,
            "data.tracks": 4,
            "data.frames": 4,
            "data.mixed": True,
            "data.frozen_encoder": "shipped_self_blends",
            "data.encoded_bags": 400,
            "aggregator.kind": "paper",
            "aggregator.width": 32,
            "aggregator.over_windows": "max",
            "loss.video": 1.0,
            "loss.track": 0.0,
            "loss.entropy": 0.001,
            "optimiser.learning_rate": 3e-4,
        },
    )
