"""magjax --config=configs/mag_base.py --config.data.sources=casia2:CASIA2 --config.data.photos=DIR,DIR

The larger splice detector, `shipped_base`: DINOv2-base with adapters, on real forgeries and composites.
docs/model-card.md has the whole recipe.
"""

from ml_collections import ConfigDict

from forensics_core.config import load_config


def get_config() -> ConfigDict:
    return load_config(
        "mag_web",
        {
            "num_steps": 650,
            "batch_size": 8,
            "checkpoint_every": 50,
            "compute_dtype": "bfloat16",
            "data.size": 168,
            "data.copy_moves": True,
            "data.weights": (1, 5),
            "data.in_place_share": 0.15,
            "data.validation_share": 0.05,
            "annotator.dinov2_size": "base",
            "optimiser.learning_rate": 7e-4,
            "optimiser.warmup_steps": 30,
            "optimiser.average_decay": 0.99,
            "inference.sides": (336,),
        },
    )
