"""magjax --config=configs/aggan.py --config.data.modern=DIR --config.data.retro=DIR

AGGAN, a baseline for modern→retro translation, with the settings of its authors' code: 256×256, Adam 1e-4,
100 epochs, of which the first 30 train the attention. Meant for an accelerator; see docs/training.md.
"""

from ml_collections import ConfigDict

from forensics_core.config import load_config


def get_config() -> ConfigDict:
    own = {"epochs": 100, "generator.width": 32, "optimiser.learning_rate": 1e-4}
    config = load_config("cyclegan", own | {"translator.kind": "aggan"}).unlock()
    del config.loss["identity"]
    config.attention = ConfigDict({"epochs": 30, "threshold": 0.1})
    return config.lock()
