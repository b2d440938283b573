"""qnetjax --config=configs/self_blends.py --config.data.real=FACES_DIR,VIDEOS_DIR

Frozen DINOv2-small with adapters, on real faces and their self-blends, a frame at a time. It is our design,
not the paper's. docs/training.md explains the keys.
"""

from ml_collections import ConfigDict

from forensics_core.config import load_config


def get_config() -> ConfigDict:
    return load_config(
        "ffiw",
        {
            "num_steps": 1000,
            "batch_size": 4,
            "micro_batch_size": 4,
            "log_every": 50,
            "validate_every": 200,
            "threads": 1,
            "crowd_discount": 1.0,
            "data.dataset": "",
            "data.size": 126,
            "data.tracks": 2,
            "data.frames": 1,
            "data.mixed": False,
            "data.validation_share": 0.06,
            "encoder.kind": "dinov2",
            "aggregator.kind": "plain",
            "aggregator.over_windows": "mean",
            "loss.video": 0.0,
            "loss.track": 1.0,
            "loss.entropy": 0.0,
            "optimiser.learning_rate": 5e-4,
            "optimiser.weight_decay": 0.05,
            "optimiser.clip_norm": 1.0,
            "optimiser.warmup_steps": 40,
            "optimiser.decay_from": 0.2,
            "optimiser.average_decay": 0.99,
        },
    )
