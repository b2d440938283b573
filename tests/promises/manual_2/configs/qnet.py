"""qnetjax --config=configs/qnet.py --config.data.source=GENERATED_FACES

The paper's Q-Net: VGG16 at 224×224, SGD 1e-4 with momentum 0.9, batch 128. The ImageNet start and the number
of epochs are our choices. Meant for an accelerator; docs/training.md explains the keys.
"""

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder


def get_config() -> ConfigDict:
    return ConfigDict(
        {
            "task": "quality",
            "seed": 0,
            "epochs": 30,
            "num_steps": placeholder(int),  # overrides the epochs
            "batch_size": 128,  # global
            "micro_batch_size": 0,  # the most faces that a device holds at once; 0 is as many as suit it
            "checkpoint_every": 200,
            "keep_checkpoints": 3,
            "log_every": 10,
            "validate_every": 200,
            "threads": 8,  # that make batches,
            "processes": 0,  # unless this is over 1; 0 is 1 on a CPU, and else all cores but two
            "compute_dtype": "float32",
            "profile_steps": 0,
            "threshold": 0.6,  # the default of `qnetjax filter`
            "data": {
                "source": "",
                "data_dir": "",
                "samples": False,
                "real": (),  # folders of photos of real faces, which are added with their self-blends
                "left_out": "",  # a generator that is kept for validation
                "vgg16": "",  # a file of ImageNet weights, in place of the hub
                "size": 224,
                "detail": 0,
                "varied_share": 0.0,
                "damaged_share": 0.0,
                "views": 1,  # dinov2
                "validation_examples": 128,
            },
            "qnet": {"backbone": "vgg16", "imagenet": True, "head_width": 1024},
            # Reversal multiplies α, so 0 switches it off. Ranking is ours, and compares within a micro-batch.
            "loss": {"domain": 1.0, "reversal": 1.0, "ranking": 0.0},
            "optimiser": {
                "kind": "sgd",
                "learning_rate": 1e-4,
                "momentum": 0.9,
                "weight_decay": 0.0,
                "clip_norm": 0.0,
                "warmup_steps": 0,
                "decay_from": 1.0,
            },
        }
    ).lock()
