"""qnetjax --config=configs/swaps_base.py --config.data.pretrained=WEIGHTS --config.data.sources=SOURCES

The face-swap detector `shipped_base`: DINOv2-base, with GenD's tuned norms and features of one length. Its
adapters start as those of the larger splice detector, which already sees seams. docs/face-cards.md has more.
"""

from ml_collections import ConfigDict

from forensics_core.config import load_config


def get_config() -> ConfigDict:
    return load_config(
        "swaps_web",
        {
            "num_steps": 1300,
            "micro_batch_size": 4,
            "encoder.dinov2_size": "base",
            "encoder.tuned_norms": True,
            "encoder.unit_length": True,
            "optimiser.learning_rate": 3e-4,
            "optimiser.average_decay": 0.99,
        },
    )
