"""magjax --config=configs/cyclegan.py --config.data.modern=DIR --config.data.retro=DIR

CycleGAN, the baseline for modern→retro translation, with the settings of its authors' code: 256×256, Adam
2e-4, 200 epochs. Meant for an accelerator; see docs/training.md.
"""

from ml_collections import ConfigDict

from forensics_core.config import load_config


def get_config() -> ConfigDict:
    config = load_config("modern_to_retro", {"epochs": 200, "data.size": 256, "data.max_classes": 0}).unlock()
    del config["annotator"], config["retoucher"]
    config.translator.kind = "cyclegan"
    config.generator = ConfigDict({"width": 64, "blocks": 9})
    config.loss = ConfigDict({"fool": 1.0, "cycle": 10.0, "identity": 5.0})
    config.pool_size = 50
    return config.lock()
