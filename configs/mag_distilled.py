"""magjax --config=configs/mag_distilled.py --config.data.start=MODEL

The last stage of the shipped splice detector: the small model learns from `shipped_base`, and then needs only
one view of a photo. It needs `data.sources` and `data.photos`, as `mag_base` does.
docs/model-card.md has the whole recipe.
"""

from ml_collections import ConfigDict

from forensics_core.config import load_config


def get_config() -> ConfigDict:
    return load_config(
        "mag_base",
        {
            "num_steps": 1400,
            "batch_size": 4,
            "data.size": 196,
            "data.teacher": "shipped_base",
            "data.varied_share": 0.8,
            "annotator.dinov2_size": "small",
            "loss.teacher": 3.0,
            "optimiser.learning_rate": 3e-4,
            "optimiser.average_decay": 0.997,
        },
    )
