"""Your own annotator, with batch norm: trained, exported and used.

`python own_network.py` does all that in a few seconds, on sample photos. The same file is a plug-in:

    magjax --config=mag_small --config.annotator.kind=tiny --config.data.photos=DIR --plugin=own_network.py
"""

import flax.linen as nn
import jax
import skimage.data

import magjax


@magjax.register_annotator("tiny")
class Tiny(nn.Module):
    outputs: int  # the splice mask, its edge, and each class
    width: int = 8  # a key `annotator.width` in the config would set it

    @nn.compact
    def __call__(self, images: jax.Array, train: bool) -> jax.Array:
        x = nn.Conv(self.width, (3, 3), use_bias=False)(images)
        x = nn.relu(nn.BatchNorm(use_running_average=not train, momentum=0.9)(x))
        return nn.Dense(self.outputs)(x)


if __name__ == "__main__":
    alone = {"retoucher.enabled": False, "loss.fool_annotation_critic": 0.0, "loss.on_spliced": 1.0}
    short = {"num_steps": 4, "checkpoint_every": 2, "data.validation_examples": 2}
    magjax.train(magjax.load_config("mag_demo", {"annotator.kind": "tiny"} | alone | short), "runs/tiny")
    magjax.export("runs/tiny", "tiny_model")
    found = magjax.load_model("tiny_model")(skimage.data.coffee())
    print(f"Score {found.score:.2f}, and a map of {found.map.shape}.")
