"""magjax --config=configs/mag_small.py --config.data.photos=DIR,DIR

All four of MAG's networks from a random start, sized for about half an hour on a CPU. docs/results.md
has its figures.
"""

from ml_collections import ConfigDict

from forensics_core.config import load_config


def get_config() -> ConfigDict:
    return load_config(
        "mag",
        {
            "num_steps": 3500,
            "batch_size": 4,
            "checkpoint_every": 500,
            "validate_every": 500,
            "threads": 1,
            "data.dataset": "",
            "data.size": 128,
            "data.rescale": True,
            "data.blank_spliced_classes": False,
            "data.blending": "rough",
            "data.edge_width": 4,
            "data.max_classes": 1,
            "data.validation_examples": 64,
            "annotator.widths": (24, 48, 64, 96, 96),
            "annotator.dropout": 0.0,
            "retoucher.widths": (8, 8, 16, 16),
            "retoucher.dropout": 0.0,
            "discriminator.width": 4,
            "loss.supervised": "cross_entropy_dice",
            "loss.mask": 1.0,
            "loss.edge": 0.5,
            "loss.each_class": 0.05,
            "loss.image": 0.3,
            "loss.on_spliced": 0.0,
            "loss.on_authentic": 0.3,
            "loss.fool_annotation_critic": 0.01,
            "loss.fool_annotator": 0.5,
            "loss.semantic": 0.1,
            "loss.reconstruction": 30.0,
            "optimiser.learning_rate": 1.5e-3,
            "optimiser.beta1": 0.9,
            "optimiser.warmup_steps": 50,
            "optimiser.decay_from": 0.3,
            "optimiser.average_decay": 0.995,
            "inference.sides": (96, 192, 256),
            "inference.smoothing": 0.03,
            "inference.keep_shape": True,
            "inference.mirror": True,
        },
    )
