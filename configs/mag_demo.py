"""magjax --config=configs/mag_demo.py

A tiny MAG, all four networks, on seven photos that come with scikit-image and scikit-learn. It shows
the moving parts in a few minutes on 2 cores, and is far too small to judge a photo with.
"""

from ml_collections import ConfigDict

from forensics_core.config import load_config


def get_config() -> ConfigDict:
    return load_config(
        "mag_small",
        {
            "num_steps": 300,
            "checkpoint_every": 100,
            "log_every": 10,
            "validate_every": 50,
            "data.samples": True,
            "data.size": 64,
            "data.edge_width": 2,
            "data.validation_share": 0.3,
            "data.validation_examples": 48,
            "annotator.widths": (16, 32, 48),
            "retoucher.widths": (8, 8),
            "retoucher.guided": True,
            "loss.image": 0.0,
            "loss.on_spliced": 1.0,
            "loss.hiding": "cross_entropy",
            "loss.reconstruction": 0.3,
            "optimiser.warmup_steps": 10,
            "inference.sides": (96,),
        },
    )
