"""qnetjax --config=configs/swaps.py --config.data.sources=crops:SWAPS_DIR,real:FACES_DIR

The first stage of the shipped face-swap detector: frozen DINOv2-small with adapters, on real swaps beside
their originals and on self-blends. It is our design, not the paper's. docs/face-cards.md has its figures.
"""

from ml_collections import ConfigDict

from forensics_core.config import load_config


def get_config() -> ConfigDict:
    return load_config(
        "self_blends",
        {
            "num_steps": 3400,
            "validate_every": 500,
            "data.margin": 1.1,
            "data.paired": True,
            "data.codecs": True,
            "data.validation_share": 0.03,
            "optimiser.learning_rate": 6e-4,
            "optimiser.average_decay": 0.997,
        },
    )
