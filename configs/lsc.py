"""magjax --config=configs/lsc.py --config.data.photos=DIR

The LSC baseline at its published size, from untouched photos. It learns from their EXIF tags, or says that it
can train only the "same image" variant. Meant for an accelerator.
"""

from ml_collections import ConfigDict

from forensics_core.config import with_defaults


def get_config() -> ConfigDict:
    return with_defaults(
        {
            "task": "lsc",
            "num_steps": 200_000,
            "data": {
                "photos": (),  # folders of untouched photos
                "size": 128,  # of a patch
            },
            "network": {
                "depth": 50,  # of the Siamese ResNet: 18 or 50
                "embedding": 4096,  # the values that it gives for each patch
                "widths": (4096, 2048, 1024),  # of the dense layers that compare two patches
                "attributes": 83,  # EXIF tags and kinds of processing that two patches may share
                "verdict_width": 512,  # of the layer that says whether they are of one photo
            },
            "optimiser": {"learning_rate": 1e-4, "beta1": 0.9},
        }
    )
