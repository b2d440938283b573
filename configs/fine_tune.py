"""magjax --config=configs/fine_tune.py --config.data.images=DIR --config.data.masks=DIR

Goes on from the shipped splice detector, on your own forgeries. Add honest photos as `data.authentic`.
`data.start` names another model. docs/fine-tuning.md has its figures.
"""

from ml_collections import ConfigDict

from forensics_core.config import load_config


def get_config() -> ConfigDict:
    return load_config(
        "mag_web",
        {
            "num_steps": 200,
            "batch_size": None,
            "checkpoint_every": 100,
            "validate_every": 100,
            "data.start": "shipped",
            "data.validation_examples": 16,
            "loss.on_authentic": 1.0,
            "optimiser.learning_rate": 1e-4,
            "optimiser.weight_decay": 0.0,
            "optimiser.warmup_steps": 10,
            "optimiser.average_decay": 0.98,
        },
    )
