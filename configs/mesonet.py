"""qnetjax --config=configs/mesonet.py --config.data.source=FFIW10K-v1-release

The MesoNet baseline: single faces at 256×256, with face labels. The loss, the optimiser and the norm are
our choices.
"""

from ml_collections import ConfigDict

from forensics_core.config import load_config


def get_config() -> ConfigDict:
    return load_config(
        "ffiw",
        {
            "data.size": 256,
            "data.frames": 1,
            "encoder.kind": "mesonet",
            "aggregator.kind": "plain",
            "loss.video": 0.0,
            "loss.track": 1.0,
            "loss.entropy": 0.0,
            "optimiser.learning_rate": 1e-3,
        },
    )
