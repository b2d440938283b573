import numpy as np
import pytest
from PIL import Image

from magjax.main import main
from tests.support import photo

TINY = {"num_steps": 6, "batch_size": 2, "checkpoint_every": 2, "log_every": 1, "threads": 1}
TINY |= {"data.size": 32, "data.validation_examples": 2, "discriminator.width": 2}
OWN = {
    "modern_to_retro": {"annotator.widths": (4, 4), "retoucher.widths": (4, 4), "data.max_classes": 2},
    "cyclegan": {"generator.width": 2, "generator.blocks": 1, "pool_size": 3},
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
    return [f"--config={config}", *(f"--config.{k}={v}" for k, v in (TINY | OWN[config] | data).items())]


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
