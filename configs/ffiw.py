"""python -m qnetjax.main --config=configs/ffiw.py --config.data.source=FFIW10K-v1-release

The multi-person detector of Face Forensics in the Wild (Zhou et al. 2021), from video labels alone, for an
accelerator. Each value is the paper's ("paper"), as a reader's notes give it, or our choice ("ours"). Every
other key takes its default from forensics_core/defaults.py, and can be set with --config.KEY=VALUE.

Other data: --config.data.videos=DIR (with real/ and fake/), or --config.data.real=DIR for self-blends
"""

from ml_collections import ConfigDict

from forensics_core.config import with_defaults


def get_config() -> ConfigDict:
    return with_defaults(
        {
            "task": "video",  # ours: chooses the training step and the defaults
            "epochs": 20,  # ours
            "batch_size": 32,  # paper; bags, over all devices
            "checkpoint_every": 200,  # ours, in steps
            "validate_every": 200,  # ours, in steps
            "log_every": 10,  # ours, in steps
            "data": {
                "dataset": "ffiw",  # paper
                "source": "",  # ours: the folder of your download
                "size": 224,  # ours: the side of a face
                "tracks": 6,  # ours: the people in a bag
                "frames": 8,  # ours: the faces of each
                "rate": 5,  # ours: frames a second
            },
            "encoder": {
                "kind": "resnet50",  # paper
                "imagenet": True,  # ours: it starts from ImageNet's weights
            },
            "aggregator": {
                "kind": "paper",  # paper: short term, long term, and attention over the tracks
                "width": 512,  # ours
                "over_windows": "max",  # paper: a track is the maximum over time
            },
            "loss": {
                "video": 1.0,  # paper: cross-entropy on the video's label
                "entropy": 0.001,  # the paper's weight, on our entropy: its L1 of a softmax has no gradient
            },
            "optimiser": {
                "kind": "adam",  # paper
                "learning_rate": 1e-4,  # paper
                "momentum": 0.9,  # ours: Adam's β1
            },
        }
    )
