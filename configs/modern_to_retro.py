"""magjax --config=configs/modern_to_retro.py --config.data.modern=DIR --config.data.retro=DIR

MAG's retoucher turns modern street scenes into old photographs, from unpaired photos. The splice terms are
off, and the weights of the others are ours. Meant for an accelerator; see docs/training.md.

Classes of the modern photos: --config.data.class_maps=DIR, or --config.data.annotations=COCO_FILE
"""

from ml_collections import ConfigDict

from forensics_core.config import with_defaults


def get_config() -> ConfigDict:
    return with_defaults(
        {
            "task": "translation",
            "translator": {"kind": "mag"},
            "epochs": 400,
            "data": {"size": 512, "max_classes": 10},
            # The networks and the optimiser are those of mag.py, which also explains the terms.
            "loss": {
                "supervised": "cross_entropy_dice",
                "semantic": 10.0,
                "reconstruction": 1.0,
                "fool_image_critic": 1.0,
            },
        }
    )
