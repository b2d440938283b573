"""magjax --config=configs/mag_dino.py --config.data.photos=COCO_DIR,KODAK_DIR

Frozen DINOv2-small with adapters, on composites: the first stage of the shipped splice detector. It is our
design, not the paper's. See docs/model-card.md.
"""

from ml_collections import ConfigDict

from forensics_core.config import load_config


def get_config() -> ConfigDict:
    return load_config(
        "mag",
        {
            "num_steps": 3000,
            "batch_size": 4,
            "checkpoint_every": 400,
            "validate_every": 800,
            "threads": 1,
            "data.dataset": "",
            "data.size": 196,
            "data.rescale": True,
            "data.blank_spliced_classes": False,
            "data.edge_width": 6,
            "data.max_classes": 0,
            "data.turned_share": 0.08,
            "data.untouched_share": 0.2,
            "data.validation_share": 0.08,
            "data.validation_examples": 64,
            "annotator.kind": "dinov2",
            "retoucher.enabled": False,
            "retoucher.widths": (8, 16, 32),
            "retoucher.dropout": 0.0,
            "discriminator.width": 8,
            "loss.supervised": "cross_entropy_dice",
            "loss.mask": 1.0,
            "loss.edge": 0.3,
            "loss.on_authentic": 0.0,
            "loss.fool_annotation_critic": 0.0,
            "optimiser.learning_rate": 8e-4,
            "optimiser.beta1": 0.9,
            "optimiser.weight_decay": 0.05,
            "optimiser.clip_norm": 1.0,
            "optimiser.warmup_steps": 60,
            "optimiser.decay_from": 0.2,
            "optimiser.average_decay": 0.998,
            "inference.sides": (336, 504),
            "inference.keep_shape": True,
        },
    )
