"""MAG's three files and layers.py work in another project."""

import json
import shutil
import subprocess
import sys
import textwrap

import numpy as np

import magjax.step
from tests.support import ROOT

COPIED = "magjax/models.py", "magjax/losses.py", "magjax/step.py", "forensics_core/layers.py"
BEFORE = """
import functools, json, os, sys

sys.path.insert(0, os.getcwd())
for name in "forensics_base", "input_pipeline", "ml_collections":
    sys.modules[name] = None  # Importing it now fails.
import jax, numpy as np, optax
from magjax import models
from magjax.losses import Labels
from magjax.step import Batch, Mag, train_step

UNet, Retoucher = (functools.partial(kind, widths=(2, 2)) for kind in (models.UNet, models.Retoucher))
PatchGan = functools.partial(models.PatchGan, width=1)
rng = np.random.default_rng(0)
a, b = rng.uniform(-1, 1, (2, 1, 32, 32, 3)).astype(np.float32)
mask, edge, classes = rng.integers(2, size=(3, 1, 32, 32))
a_labels, b_labels = (Labels.of(n * mask, n * edge, classes, np.ones(1), num_classes=10) for n in (1, 0))
batches = [Batch(a, a_labels, b, b_labels)]
"""
AFTER = """
start = mag.init(jax.random.key(0), size=32)
moved = jax.tree.map(lambda new, old: float(np.abs(np.subtract(new, old)).max()), params, start)
change = {name: layers["conv0"]["kernel"] for name, layers in moved.items()}
ours = [m.__file__ for name, m in sys.modules.items() if name.startswith(("magjax.", "forensics_core."))]
print(json.dumps([jax.tree.map(float, terms), change, ours]))
"""


def test_the_example_in_the_steps_docstring_runs_in_an_empty_folder(tmp_path):
    for name in COPIED:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).with_name("__init__.py").touch()
        shutil.copy(ROOT / name, tmp_path / name)
    example = textwrap.dedent(magjax.step.__doc__.partition("To train with them:\n")[2])
    # Compiling the first weights in one piece saves seconds.
    quick = "Mag.init = jax.jit(Mag.init, static_argnames=('self', 'size'))\n"
    program = BEFORE + quick + example.replace("size=512", "size=32") + AFTER
    done = subprocess.run([sys.executable, "-I", "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    terms, change, ours = json.loads(done.stdout)
    assert set(ours) == {str(tmp_path.resolve() / name) for name in COPIED}
    assert len(terms) == 10 and all(0 < value < 10 for value in terms.values())
    assert set(change) == {"annotator", "retoucher", "annotation_critic", "image_critic"}
    np.testing.assert_allclose(list(change.values()), 2e-4, rtol=0.01)  # Adam's first step is ± its rate.
