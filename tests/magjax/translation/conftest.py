import jax
import numpy as np
import optax
import pytest
from PIL import Image

import magjax
from forensics_core.optimisers import Optimiser
from magjax.main import main
from tests.support import photo, random_like

TINY = {"num_steps": 6, "batch_size": 2, "checkpoint_every": 2, "log_every": 1, "threads": 1}
TINY |= {"data.size": 32, "data.validation_examples": 2, "discriminator.width": 2}
OWN = {
    "modern_to_retro": {"annotator.widths": (4, 4), "retoucher.widths": (4, 4), "data.max_classes": 2},
    "cyclegan": {"generator.width": 2, "generator.blocks": 1, "pool_size": 3},
}
BASELINES = {
    "unit": {"generator.width": 2, "generator.blocks": 0, "discriminator.scales": 1},
    "aggan": {"generator.width": 2, "generator.blocks": 0, "pool_size": 3, "attention.epochs": 2},
}


def write_streets(folder):
    """Colour photos whose upper half is class 0 and lower half class 1, and wide grey ones."""
    for name in "modern", "class_maps", "retro":
        (folder / name).mkdir(parents=True)
    for index in range(4):
        Image.fromarray(photo()[50 * index :: 5, ::5][:48, :64]).save(folder / f"modern/{index}.jpg")
        Image.fromarray(np.repeat(np.uint8([[0] * 64, [1] * 64]), 24, 0)).save(
            folder / f"class_maps/{index}.png"
        )
        Image.fromarray(photo("coffee.png")[40 * index :: 5, ::5, 0][:40]).save(folder / f"retro/{index}.jpg")
    return folder


def flags(config, streets):
    data = {f"data.{name}": streets / name for name in ("modern", "retro", "class_maps")}
    return [f"--config={config}", *(f"--config.{k}={v}" for k, v in (tiny(config) | data).items())]


def tiny(config):
    return TINY | (OWN | BASELINES)[config]


def descending(kind, rule=None, **settings):
    """An objective whose step subtracts the gradient, a random state of it, and a batch of two."""
    config = magjax.load_config(kind.recipe, tiny(kind.recipe) | settings)
    model = kind(config, Optimiser(rule or optax.sgd(1.0), {}), epoch=4)
    shapes = jax.eval_shape(model.init, jax.random.key(0), {})
    state = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
    a, b = np.random.default_rng(0).integers(256, size=(2, 2, 32, 32, 3), dtype=np.uint8)
    batch = {"modern": a, "retro": b, "index": np.uint32([0, 1])}
    return model, state._replace(params=random_like(shapes.params)), batch


def size_of(module, channels=3):
    """Its number of parameters, and its outputs' shapes at 256×256."""
    x = np.zeros((1, 256, 256, channels), np.float32)
    y, variables = jax.eval_shape(module.init_with_output, jax.random.key(0), x)
    return sum(leaf.size for leaf in jax.tree.leaves(variables)), [each.shape for each in jax.tree.leaves(y)]


@pytest.fixture(scope="session")
def streets(tmp_path_factory):
    return write_streets(tmp_path_factory.mktemp("streets"))


@pytest.fixture(scope="session")
def runs(tmp_path_factory, streets):
    """Each config's workdir."""
    folder = tmp_path_factory.mktemp("translation")
    for config in OWN:
        assert main([*flags(config, streets), f"--workdir={folder / config}"]) == 0
    return folder
