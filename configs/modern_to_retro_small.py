"""magjax --config=configs/modern_to_retro_small.py --config.data.modern=DIR --config.data.retro=DIR \\
  --config.data.class_maps=DIR

MAG's translator for a CPU.
"""

from ml_collections import ConfigDict

from forensics_core.config import load_config


def get_config() -> ConfigDict:
    return load_config(
        "modern_to_retro",
        {
            "num_steps": 4000,
            "threads": 1,
            "data.size": 96,
            "annotator.widths": (16, 24, 32, 32),
            "annotator.dropout": 0.0,
            "retoucher.widths": (24, 32, 48),
            "retoucher.dropout": 0.0,
            "discriminator.width": 12,
            "discriminator.norm": "layer",
            "loss.reconstruction": 0.0,
            "loss.structure": 12.0,
            "loss.palette": 10.0,
            "loss.on_retouched": 0.0,  # or the retoucher paints each class in a colour of its own
            "loss.semantic": 1.0,
            "loss.fool_image_critic": 0.25,  # at 1, it paints the old photos' façades onto roads
            "optimiser.learning_rate": 1e-3,
        },
    )
