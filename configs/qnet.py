"""python -m qnetjax.main --config=configs/qnet.py --config.data.source=GENERATED_FACES

Q-Net (Zhou et al. 2021) at its published size, for an accelerator. Each value is from the paper's supplement
("paper") or is our choice ("ours"). Every other key takes its default from forensics_core/defaults.py, and
can be set with --config.KEY=VALUE.
"""

from ml_collections import ConfigDict

from forensics_core.config import with_defaults


def get_config() -> ConfigDict:
    return with_defaults(
        {
            "task": "quality",  # ours: chooses the training step and the defaults
            "epochs": 30,  # ours
            "batch_size": 128,  # paper; over all devices
            "checkpoint_every": 200,  # ours, in steps
            "validate_every": 200,  # ours, in steps
            "log_every": 10,  # ours, in steps
            "threshold": 0.6,  # paper: `qnetjax filter` drops the faces that score lower
            "data": {
                "source": "",  # ours: your folder of <generator>/<iteration>/<sample>.jpg
                "size": 224,  # paper: the side of a face
            },
            "qnet": {
                "backbone": "vgg16",  # paper
                "imagenet": True,  # ours: it starts from ImageNet's weights
                "head_width": 1024,  # paper: of the score head and the domain head
            },
            "loss": {
                "domain": 1.0,  # ours: the weight of the generator's cross-entropy, beside L1 on the score
                "reversal": 1.0,  # paper: a factor on the reversal's α; 0 switches it off
            },
            "optimiser": {
                "kind": "sgd",  # paper
                "learning_rate": 1e-4,  # paper
                "momentum": 0.9,  # paper
            },
        }
    )
