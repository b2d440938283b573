"""magjax --config=configs/mag_web.py --config.data.start=runs/mag_dino --config.data.photos=DIR,DIR

The shipped splice detector: `mag_dino`'s model, trained further on more photos and kinds of edit. It is our
design, not the paper's. docs/model-card.md has its figures.
"""

from ml_collections import ConfigDict

from forensics_core.config import load_config


def get_config() -> ConfigDict:
    return load_config(
        "mag_dino",
        {
            "num_steps": 1800,
            "validate_every": 900,
            "data.untouched_share": 0.3,
            "data.edit_share": 0.3,
            "data.caption_share": 0.12,
            "data.web_share": 0.15,
            "loss.image": 0.2,
            "optimiser.learning_rate": 5e-4,
        },
    )
