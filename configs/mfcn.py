"""magjax --config=configs/mfcn.py --config.data.source=FantasticReality_v1

The MFCN baseline: VGG16 from ImageNet, with outputs for the splice's surface and edge. It takes the same data
flags as mag.py. The loss, the optimiser and the length of the run are our choices.
"""

from ml_collections import ConfigDict

from forensics_core.config import load_config


def get_config() -> ConfigDict:
    return load_config(
        "mag",
        {
            "epochs": 40,
            "data.rescale": True,
            "data.blank_spliced_classes": False,
            "data.max_classes": 0,
            "annotator.kind": "mfcn",
            "retoucher.enabled": False,
            "loss.supervised": "balanced_cross_entropy",
            "loss.mask": 1.0,
            "loss.edge": 1.0,
            "loss.on_authentic": 0.0,
            "loss.fool_annotation_critic": 0.0,
            "optimiser.learning_rate": 5e-5,
            "optimiser.beta1": 0.9,
        },
    )
