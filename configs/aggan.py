"""magjax --config=configs/aggan.py --config.data.modern=DIR --config.data.retro=DIR

AGGAN, a baseline for modern→retro translation, with the settings of its authors' code: 256×256, Adam 1e-4,
100 epochs, of which the first 30 train the attention. Meant for an accelerator; see docs/training.md.
"""

from ml_collections import ConfigDict

from forensics_core.config import with_defaults


def get_config() -> ConfigDict:
    return with_defaults(
        {
            "task": "translation",
            "translator": {"kind": "aggan"},
            "epochs": 100,
            "pool_size": 50,
            "data": {"size": 256},
            "generator": {"width": 32, "blocks": 9},
            "attention": {
                "epochs": 30,  # after which it is frozen
                "threshold": 0.1,  # the critics then see only the pixels with more attention
            },
            "loss": {"fool": 1.0, "cycle": 10.0},  # as in cyclegan.py
            "optimiser": {"learning_rate": 1e-4},
        }
    )
