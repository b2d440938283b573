"""magjax --config=configs/lsc.py --config.data.photos=DIR

The LSC baseline at its published size, from untouched photos. It learns from their EXIF tags, or says that it
can train only the "same image" variant. Meant for an accelerator. docs/method.md explains the keys.
"""

from ml_collections import ConfigDict

from forensics_core.config import load_config


def get_config() -> ConfigDict:
    settings = {"num_steps": 200_000, "optimiser.learning_rate": 1e-4, "optimiser.beta1": 0.9}
    shared = load_config("mag", settings).to_dict()
    del shared["annotator"], shared["retoucher"], shared["discriminator"]
    own = {
        "task": "lsc",
        "data": {
            "size": 128,  # of a patch
            "photos": (),
            "group": 16,  # photos in an example, each with two patches
            "exif": True,
            "tag_share": 0.125,
            "validation_share": 0.05,
            "validation_examples": 8,
        },
        "network": {
            "depth": 50,
            "stages": 4,
            "imagenet": True,
            "embedding": 4096,
            "widths": (4096, 2048, 1024),
            "attributes": 83,
            "verdict_width": 512,
        },
        "loss": {"attributes": 1.0, "same_photo": 1.0},
        "inference": {"longest_side": 1600, "patches": 20, "anchors": 64},
    }
    return ConfigDict(shared | own).lock()
