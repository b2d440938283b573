"""magjax --config=configs/mantra.py --config.data.photos=DIR

The ManTra-Net baseline at its published size, from any photos. One run has both stages: the features learn to
name manipulations, then the whole network to find forgeries. Meant for an accelerator. The examples and the
schedule are our choices. See docs/method.md.
"""

from ml_collections import ConfigDict

from forensics_core.config import load_config


def get_config() -> ConfigDict:
    settings = {
        "num_steps": 200_000,
        "batch_size": 8,
        "optimiser.learning_rate": 1e-4,
        "optimiser.beta1": 0.9,
    }
    shared = load_config("mag", settings | {"inference.keep_shape": True}).to_dict()
    del shared["retoucher"], shared["discriminator"]
    own = {
        "task": "mantra",
        "first_stage_share": 0.4,
        "micro_batch_size": 0,
        "data": {
            "size": 256,
            "photos": (),
            "annotations": "",
            "object_masks": (),
            "samples": False,
            "max_classes": 0,
            "blending": "mixed",
            "enhanced_share": 0.25,
            "validation_share": 0.05,
            "validation_examples": 16,
        },
        "annotator": {
            "kind": "mantra",
            "mask_only": True,
            "trace_widths": (32, 64, 64, 128, 128, 128, 256, 256, 256, 256, 256, 256),
            "pool": 1,
            "anomaly_width": 64,
            "windows": (7, 15, 31),
            "lstm_width": 8,
            "head_kernel": 7,
        },
        "loss": {"supervised": "balanced_cross_entropy"},
    }
    return ConfigDict(shared | own).lock()
