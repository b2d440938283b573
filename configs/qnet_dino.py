"""qnetjax --config=configs/qnet_dino.py --config.data.source=GENERATED_FACES --config.data.real=FACES_DIR

The paper's heads on frozen DINOv2-small, in a few minutes on 2 cores, for faces of 64 pixels. It is our
design, not the paper's.
"""

from ml_collections import ConfigDict

from forensics_core.config import load_config


def get_config() -> ConfigDict:
    return load_config(
        "qnet",
        {
            "num_steps": 400,
            "micro_batch_size": 128,
            "threads": 1,
            "data.size": 84,
            "data.detail": 64,
            "data.varied_share": 0.6,
            "data.damaged_share": 0.25,
            "data.views": 2,
            "data.validation_examples": 400,
            "qnet.backbone": "dinov2",
            "qnet.head_width": 64,
            "loss.domain": 0.05,
            "loss.ranking": 0.3,
            "optimiser.kind": "adam",
            "optimiser.learning_rate": 3e-4,
            "optimiser.weight_decay": 0.05,
            "optimiser.warmup_steps": 20,
            "optimiser.decay_from": 0.2,
        },
    )
