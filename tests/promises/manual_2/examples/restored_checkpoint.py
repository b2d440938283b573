"""A checkpoint used from Python, through magjax and through plain Orbax. Run own_network.py first."""

from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp
import own_network  # a workdir never imports anything, so its network must be registered here
import skimage.data

import magjax

photos = np.stack([skimage.data.coffee()[:64, :64], skimage.data.astronaut()[:64, :64]])
model = magjax.load_model("runs/tiny", step=2)
print(f"At step {model.step}:", [round(found.score, 3) for found in model.batch(photos)])

# The Flax module is yours to call, or to differentiate.
images = photos / 127.5 - 1
saliency = jax.grad(lambda x: model.module.apply(model.variables, x, train=False)[..., 0].sum())(images)
print("The gradient of the splice map has the shape", saliency.shape)

# The same weights, read without magjax. `average` has the moving average, if the run kept one.
saved = ocp.StandardCheckpointer().restore(Path("runs/tiny/checkpoints/2/weights").resolve())
variables = {
    "params": (saved["params"] | saved["average"])["annotator"],
    "batch_stats": saved["batch_stats"]["annotator"],
}
np.testing.assert_array_equal(
    own_network.Tiny(outputs=2).apply(variables, images, train=False),
    model.module.apply(model.variables, images, train=False),
)
print("Orbax alone gives the same outputs.")
