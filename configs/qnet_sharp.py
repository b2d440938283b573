"""qnetjax --config=configs/qnet_sharp.py --config.data.source=GENERATED_FACES --config.data.real=DIR,DIR \\
  --config.data.faceless=DIR

The shipped Q-Net: `qnet_dino` on larger faces, with pixelation, softness and a missing face as flaws. Some of
`data.real` must be sharp. It is our design, not the paper's. docs/face-cards.md has its figures.
"""

from ml_collections import ConfigDict

from forensics_core.config import load_config


def get_config() -> ConfigDict:
    return load_config(
        "qnet_dino",
        {
            "num_steps": 1200,
            "validate_every": 600,
            "data.size": 112,
            "data.detail": 0,
            "data.damaged_share": 0.15,
            "data.flawed_share": 0.2,
            "qnet.blocks": 6,
            "loss.ranking": 1.0,
            "optimiser.learning_rate": 1e-3,
        },
    )
