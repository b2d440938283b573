"""qnetjax --config=configs/ffiw.py --config.data.source=FFIW10K-v1-release

The paper's multi-person detector: ResNet-50, video labels alone, Adam 1e-4, batch 32. The sizes of a bag, the
width and the number of epochs are our choices. Meant for an accelerator; docs/training.md has the keys.

Other data: --config.data.videos=DIR (with real/ and fake/), or --config.data.real=DIR for self-blends
"""

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder


def get_config() -> ConfigDict:
    return ConfigDict(
        {
            "task": "video",
            "seed": 0,
            "epochs": 20,
            "num_steps": placeholder(int),  # overrides the epochs
            "batch_size": 32,  # bags, global
            "micro_batch_size": 0,  # the most bags that a device holds at once; 0 is as many as suit it
            "checkpoint_every": 200,
            "keep_checkpoints": 3,
            "log_every": 10,
            "validate_every": 200,
            "threads": 8,  # that make batches,
            "processes": 0,  # unless this is over 1; 0 is 1 on a CPU, and else all cores but two
            "compute_dtype": "float32",
            "profile_steps": 0,
            "crowd_discount": 0.0,  # at 1, a video has its tracks' mean odds and not the highest
            "data": {
                "size": 224,
                "tracks": 6,
                "frames": 8,
                "rate": 5,  # frames a second
                "segments": False,
                "margin": 1.3,  # a crop's side over the face's
                "face_model": "",
                "data_dir": "",
                "validation_share": 0.1,
                "validation_examples": 64,
                # A data set as downloaded,
                "dataset": "ffiw",
                "source": "",
                # or folders, or a CSV that lists videos,
                "videos": "",
                "crops": "",  # as videos, but each file is one face already
                "manifest": "",
                # or self-blends,
                "real": (),
                "mixed": True,
                # or several sources as KIND:PATH, with how often each is drawn.
                "sources": (),
                "weights": (),
                "validation": "",  # a KIND:PATH, in place of what the sources hold out
                "paired": False,  # a source's own fakes come beside their originals, as self-blends do
                "codecs": False,  # such pairs pass through WebP, AVIF, H.264 and H.265 too
                "warped": False,  # FWA's fakes, made of any source's real faces
                "pretrained": "",  # a file of published weights, for an encoder that cannot download them
                # A model whose encoder is taken and frozen, and how many bags go through it (0: one a video).
                "start": "",
                "encoded_bags": 0,
            },
            "encoder": {"kind": "resnet50", "imagenet": True, "rank": 16, "blocks": 0, "narrowing": 1},
            "aggregator": {"kind": "paper", "width": 512, "over_windows": "max", "without": ""},
            "loss": {"video": 1.0, "track": 0.0, "entropy": 0.001},
            "optimiser": {
                "kind": "adam",
                "learning_rate": 1e-4,
                "momentum": 0.9,
                "weight_decay": 0.0,
                "clip_norm": 0.0,
                "warmup_steps": 0,
                "decay_from": 1.0,
                "average_decay": 0.0,
            },
        }
    ).lock()
