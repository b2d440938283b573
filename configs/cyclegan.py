"""magjax --config=configs/cyclegan.py --config.data.modern=DIR --config.data.retro=DIR

CycleGAN, the baseline for modern→retro translation, with the settings of its authors' code: 256×256, Adam
2e-4, 200 epochs. Meant for an accelerator; see docs/training.md.
"""

from ml_collections import ConfigDict

from forensics_core.config import with_defaults


def get_config() -> ConfigDict:
    return with_defaults(
        {
            "task": "translation",
            "translator": {"kind": "cyclegan"},
            "epochs": 200,
            "pool_size": 50,  # earlier translations that the critics are shown again
            "data": {"size": 256},
            "generator": {"width": 64, "blocks": 9},  # a ResNet's first width, and its residual blocks
            "loss": {
                "fool": 1.0,  # the least-squares GAN loss
                "cycle": 10.0,  # L1 between a photo and its translation there and back
                "identity": 5.0,  # L1 between a photo and its translation into its own style
            },
            "optimiser": {"learning_rate": 2e-4},
        }
    )
