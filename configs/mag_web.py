"""magjax --config=configs/mag_web.py --config.data.start=runs/mag_dino --config.data.photos=DIR,DIR

The second stage of the shipped splice detector: harder splices, and the honest things that look like one.
docs/model-card.md has the whole recipe.
"""

from ml_collections import ConfigDict

from forensics_core.config import load_config


def get_config() -> ConfigDict:
    return load_config(
        "mag_dino",
        {
            "num_steps": 2400,
            "data.untouched_share": 0.3,
            "data.edit_share": 0.15,
            "data.in_place_share": 0.25,
            "data.shallow_share": 0.15,
            "data.caption_share": 0.1,
            "data.web_share": 0.1,
            "loss.image": 0.2,
            "optimiser.learning_rate": 5e-4,
        },
    )
