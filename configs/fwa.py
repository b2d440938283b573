"""qnetjax --config=configs/fwa.py --config.data.source=FFIW10K-v1-release

The FWA baseline: ResNet-50 at 224×224 on 64 faces a step. It trains on the real faces alone, each beside a
warped copy, and validates on the data's own fakes. The optimiser is that of ffiw.py.
"""

from ml_collections import ConfigDict

from forensics_core.config import load_config


def get_config() -> ConfigDict:
    return load_config(
        "ffiw",
        {
            "data.tracks": 2,
            "data.frames": 1,
            "data.warped": True,
            "data.mixed": False,
            "aggregator.kind": "plain",
            "loss.video": 0.0,
            "loss.track": 1.0,
            "loss.entropy": 0.0,
        },
    )
