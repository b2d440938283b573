"""magjax --config=configs/mantra_small.py --config.data.photos=DIR

A narrow ManTra-Net for a CPU, whose head works at a quarter of the size.
"""

from ml_collections import ConfigDict

from forensics_core.config import load_config


def get_config() -> ConfigDict:
    return load_config(
        "mantra",
        {
            "num_steps": 2000,
            "first_stage_share": 0.2,
            "batch_size": 4,
            "micro_batch_size": 4,
            "checkpoint_every": 200,
            "validate_every": 400,
            "threads": 1,
            "data.size": 64,
            "data.validation_examples": 96,
            "annotator.trace_widths": (16, 16, 32),
            "annotator.pool": 4,
            "annotator.anomaly_width": 16,
            "annotator.head_kernel": 5,
            "optimiser.learning_rate": 2e-3,
            "optimiser.warmup_steps": 20,
            "optimiser.clip_norm": 1.0,
            "inference.sides": (128,),
        },
    )
