"""magjax --config=configs/unit.py --config.data.modern=DIR --config.data.retro=DIR

UNIT, a baseline for modern→retro translation, with the networks and weights of its authors' code: 256×256,
Adam 1e-4. The schedule is CycleGAN's. Meant for an accelerator; see docs/training.md.
"""

from ml_collections import ConfigDict

from forensics_core.config import load_config


def get_config() -> ConfigDict:
    own = {"generator.blocks": 4, "optimiser.learning_rate": 1e-4, "optimiser.weight_decay": 1e-4}
    config = load_config("cyclegan", own | {"translator.kind": "unit"}).unlock()
    del config["pool_size"]
    config.discriminator.scales = 3
    config.generator.same_start = False  # for both ways, which suits a short run
    config.loss = ConfigDict(
        {"fool": 1.0, "reconstruction": 10.0, "kl": 0.01, "cycle": 10.0, "cycle_kl": 0.01}
    )
    return config.lock()
