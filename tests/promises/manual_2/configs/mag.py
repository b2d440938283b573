"""magjax --config=configs/mag.py --config.data.source=FantasticReality_v1

The paper's recipe: U-Net-UC at 512×512, Adam 2e-4, 400 epochs. Meant for an accelerator. The other splice
configs start from this one, and docs/training.md explains the keys.

Other data: --config.data.photos=DIR, or --config.data.images=DIR --config.data.masks=DIR
"""

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder


def get_config() -> ConfigDict:
    widths = (64, 64, 128, 256, 512, 512, 512, 512, 512)
    return ConfigDict(
        {
            "task": "splices",
            "seed": 0,
            "epochs": 400,
            "num_steps": placeholder(int),  # overrides the epochs
            "batch_size": placeholder(int),  # global; unset, it is one image a device
            "checkpoint_every": 2000,
            "keep_checkpoints": 3,
            "log_every": 50,
            "validate_every": 2000,
            "threads": 8,  # that make batches,
            "processes": 0,  # unless this is over 1; 0 is 1 on a CPU, and else all cores but two
            "compute_dtype": "float32",
            "profile_steps": 0,
            "data": {
                "size": 512,
                "edge_width": 8,
                "max_classes": 10,
                "turned_share": 0.0,
                "validation_share": 0.05,
                "validation_examples": 16,
                # A data set as downloaded,
                "dataset": "fantastic_reality",
                "source": "",
                "data_dir": "",
                "train_list": "",
                "test_list": "",
                "copy_moves": False,
                # or folders of images and masks, or a CSV that lists them,
                "images": "",
                "masks": "",
                "authentic": "",
                "manifest": "",
                "mask_rule": "",
                # or composites,
                "photos": (),
                "annotations": "",
                "object_masks": (),
                "samples": False,
                "untouched_share": 0.0,
                "blending": "mixed",  # or rough, or realistic
                "edit_share": 0.0,
                "caption_share": 0.0,
                "web_share": 0.0,
                "shallow_share": 0.0,
                "in_place_share": 0.0,
                # or several sources as KIND:PATH, with how often each is drawn.
                "sources": (),
                "weights": (),
                "validation": "",  # a KIND:PATH, in place of what the sources hold out
                "start": "",  # a model whose annotator is trained further
            },
            "annotator": {
                "kind": "unet",
                "widths": widths,  # unet
                "dropout": 0.5,  # unet
                "norm": "instance",  # unet
                "rank": 16,  # dinov2
                "imagenet": True,  # mfcn
            },
            "retoucher": {"enabled": True, "widths": widths, "dropout": 0.5, "guided": False},
            "discriminator": {"width": 64, "norm": "instance"},
            "loss": {
                "supervised": "balanced_l1",
                "mask": 0.6,
                "edge": 0.24,
                "each_class": 0.24,
                "image": 0.0,  # whether there is a splice at all
                # The annotator's terms.
                "on_retouched": 1.0,
                "on_spliced": 1.0,
                "on_authentic": 1.0,
                "fool_annotation_critic": 1.0,  # 0 switches D_A off
                # The retoucher's terms.
                "fool_annotator": 10.0,
                "hiding": "l1",  # that term's form
                "semantic": 10.0,
                "reconstruction": 10.0,
                "structure": 0.0,
                "palette": 0.0,
                "fool_image_critic": 0.1,  # 0 switches D_R off
            },
            "optimiser": {
                "learning_rate": 2e-4,
                "beta1": 0.5,
                "beta2": 0.999,
                "weight_decay": 0.0,
                "clip_norm": 0.0,
                "warmup_steps": 0,
                "decay_from": 0.5,
                "average_decay": 0.0,
            },
            # A side of 0 is data.size.
            "inference": {"sides": (0,), "keep_shape": False, "mirror": False, "smoothing": 0.0},
        }
    ).lock()
