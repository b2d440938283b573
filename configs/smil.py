"""qnetjax --config=configs/smil.py --config.data.source=FFIW10K-v1-release

The baseline after S-MIL: a video's logit is an attention-weighted sum of its tracks' logits, with video
labels alone. Its paper was not at hand, so all else is as in ffiw.py.
"""

from ml_collections import ConfigDict

from forensics_core.config import load_config


def get_config() -> ConfigDict:
    return load_config(
        "ffiw",
        {
            "aggregator.kind": "smil",
            "loss.entropy": 0.0,
        },
    )
