"""qnetjax --config=configs/swaps_web.py --config.data.start=runs/swaps --config.data.sources=SOURCE,SOURCE

The second stage of the shipped face-swap detector, which adds WebM's codecs and self-blends of more varied
faces. docs/face-cards.md has the whole recipe.
"""

from ml_collections import ConfigDict

from forensics_core.config import load_config


def get_config() -> ConfigDict:
    return load_config(
        "swaps",
        {
            "num_steps": 1200,
            "batch_size": 8,
            "micro_batch_size": 8,
            "compute_dtype": "bfloat16",
            "skim": True,
            "data.webm": True,
            "optimiser.learning_rate": 5e-4,
            "optimiser.decay_from": 0.3,
        },
    )
