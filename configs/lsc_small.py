"""magjax --config=configs/lsc_small.py --config.data.photos=DIR

LSC for a CPU: the first half of ResNet-18, on small patches.
"""

from ml_collections import ConfigDict

from forensics_core.config import load_config


def get_config() -> ConfigDict:
    return load_config(
        "lsc",
        {
            "num_steps": 1200,
            "checkpoint_every": 200,
            "validate_every": 400,
            "threads": 1,
            "data.size": 32,
            "data.validation_examples": 24,
            "network.depth": 18,
            "network.stages": 2,
            "network.embedding": 128,
            "network.widths": (256, 128),
            "network.verdict_width": 64,
            "optimiser.learning_rate": 5e-4,
            "optimiser.warmup_steps": 20,
            "optimiser.clip_norm": 1.0,
            "inference.longest_side": 384,
        },
    )
