"""magjax --config=configs/modern_to_retro.py --config.data.modern=DIR --config.data.retro=DIR

MAG's retoucher turns modern street scenes into old photographs, from unpaired photos. The splice terms are
off, and the weights of the others are ours. Meant for an accelerator; see docs/training.md.

Classes of the modern photos: --config.data.class_maps=DIR, or --config.data.annotations=COCO_FILE
"""

from ml_collections import ConfigDict

from forensics_core.config import load_config


def get_config() -> ConfigDict:
    config = load_config(
        "mag",
        {
            "loss.supervised": "cross_entropy_dice",
            "loss.mask": 0.0,
            "loss.edge": 0.0,
            "loss.on_authentic": 0.0,
            "loss.fool_annotation_critic": 0.0,
            "loss.fool_annotator": 0.0,
            "loss.reconstruction": 1.0,
            "loss.fool_image_critic": 1.0,
        },
    ).unlock()
    del config["inference"]
    config.task, config.translator = "translation", ConfigDict({"kind": "mag"})
    kept = ("size", "max_classes", "annotations", "data_dir", "validation_share", "validation_examples")
    data = {"modern": "", "retro": "", "class_maps": ""} | {key: config["data"][key] for key in kept}
    config.data = ConfigDict(data)
    return config.lock()
