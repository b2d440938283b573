"""qnetjax --config=configs/fine_tune_faces.py --config.data.videos=DIR

Goes on from the shipped face-swap detector, on your own real/ and fake/. `--config.data.start` names another
model. A quarter of the files are held out, so that the run can be calibrated.
"""

from ml_collections import ConfigDict

from forensics_core.config import load_config


def get_config() -> ConfigDict:
    return load_config(
        "swaps",
        {
            "num_steps": 200,
            "validate_every": 100,
            "data.start": "shipped",
            "data.paired": False,
            "data.validation_share": 0.25,
            "optimiser.learning_rate": 1e-4,
            "optimiser.weight_decay": 0.0,
            "optimiser.warmup_steps": 10,
            "optimiser.average_decay": 0.98,
        },
    )
