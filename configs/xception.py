"""qnetjax --config=configs/xception.py --config.data.source=FFIW10K-v1-release --config.data.pretrained=FILE

The Xception baseline: single faces at 299×299, with face labels. FILE has the ImageNet weights of timm's
legacy_xception. The optimiser is that of ffiw.py.
"""

from ml_collections import ConfigDict

from forensics_core.config import load_config


def get_config() -> ConfigDict:
    return load_config(
        "ffiw",
        {
            "micro_batch_size": 4,  # over which batch norm takes its statistics
            "data.size": 299,
            "data.frames": 1,
            "encoder.kind": "xception",
            "aggregator.kind": "plain",
            "loss.video": 0.0,
            "loss.track": 1.0,
            "loss.entropy": 0.0,
        },
    )
