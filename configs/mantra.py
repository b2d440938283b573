"""magjax --config=configs/mantra.py --config.data.photos=DIR

The ManTra-Net baseline at its published size, from any photos. One run has both stages: the features learn to
name manipulations, then the whole network to find forgeries. Meant for an accelerator. The examples and the
schedule are our choices. See docs/method.md.
"""

from ml_collections import ConfigDict

from forensics_core.config import with_defaults


def get_config() -> ConfigDict:
    return with_defaults(
        {
            "task": "mantra",
            "num_steps": 200_000,
            "batch_size": 8,
            "first_stage_share": 0.4,  # of the run, in which the features learn alone
            "data": {
                "size": 256,  # of a crop
                "enhanced_share": 0.25,  # of forgeries, which are a manipulated region and no paste
            },
            "annotator": {
                "trace_widths": (32, 64, 64, 128, 128, 128, 256, 256, 256, 256, 256, 256),  # of the features
                "anomaly_width": 64,  # the maps that the head compares
                "windows": (7, 15, 31),  # the neighbourhoods that each pixel is compared with
                "lstm_width": 8,  # of the convolutional LSTM across those
                "head_kernel": 7,  # of that LSTM and the last layer
            },
            "loss": {"supervised": "balanced_cross_entropy"},
            "optimiser": {"learning_rate": 1e-4, "beta1": 0.9},
        }
    )
