"""qnetjax --config=configs/qnet_demo.py

VGG16 at 32×32 from a random start, on damaged copies of one portrait that comes with scikit-image. It needs
no download, shows the moving parts in a few minutes on 2 cores, and is of no use for judging faces.
"""

from ml_collections import ConfigDict

from forensics_core.config import load_config


def get_config() -> ConfigDict:
    return load_config(
        "qnet",
        {
            "num_steps": 150,
            "batch_size": 8,
            "micro_batch_size": 8,
            "checkpoint_every": 50,
            "keep_checkpoints": 1,
            "validate_every": 50,
            "threads": 1,
            "data.samples": True,
            "data.size": 32,
            "qnet.imagenet": False,
            "qnet.head_width": 64,
            "loss.domain": 0.02,
            "optimiser.kind": "adam",
            "optimiser.learning_rate": 5e-5,
            "optimiser.warmup_steps": 10,
            "optimiser.decay_from": 0.5,
        },
    )
