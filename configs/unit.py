"""magjax --config=configs/unit.py --config.data.modern=DIR --config.data.retro=DIR

UNIT, a baseline for modern→retro translation, with the networks and weights of its authors' code: 256×256,
Adam 1e-4. The schedule is CycleGAN's. Meant for an accelerator; see docs/training.md.
"""

from ml_collections import ConfigDict

from forensics_core.config import with_defaults


def get_config() -> ConfigDict:
    return with_defaults(
        {
            "task": "translation",
            "translator": {"kind": "unit"},
            "epochs": 200,
            "data": {"size": 256},
            "generator": {"width": 64, "blocks": 4},
            "discriminator": {"scales": 3},  # at which a critic sees a picture
            "loss": {
                "fool": 1.0,  # the least-squares GAN loss
                "reconstruction": 10.0,  # L1 between a photo and its own decoding
                "kl": 0.01,  # on its latent
                "cycle": 10.0,  # L1 between a photo and its translation there and back
                "cycle_kl": 0.01,  # on the translation's latent
            },
            "optimiser": {"learning_rate": 1e-4, "weight_decay": 1e-4},
        }
    )
