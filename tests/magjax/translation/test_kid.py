import itertools
import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from forensics_base.errors import UsageError
from forensics_core import backbones
from forensics_core.backbones.inception import REPOSITORY
from magjax.kernel_distance import headline, kid_of, load_features, mmd2
from magjax.main import main
from tests import support
from tests.forensics_core.networks.record_references import photo, random_inception
from tests.support import assert_close


def test_it_equals_a_double_loop():
    x, y = np.random.default_rng(0).normal([[[0]], [[1]]], size=(2, 6, 4))

    def mean(pairs):
        return np.mean([(sum(a * b) / 4 + 1) ** 3 for a, b in pairs])

    wanted = (
        mean(itertools.permutations(x, 2))
        + mean(itertools.permutations(y, 2))
        - 2 * mean(itertools.product(x, y))
    )
    assert mmd2(x, y) == pytest.approx(wanted)
    without = [[mmd2(np.delete(a, i, 0), b) for i in range(6)] for a, b in ((x, y), (y, x))]
    error = np.sqrt(5 * np.var(without, axis=1).sum())
    found = kid_of(x, y)
    assert found == pytest.approx(
        {"kid": wanted, "std": 0, "standard_error": error, "subsets": 100, "subset_size": 6}
    )
    assert f"± {100 * error:.2f} (standard error)" in headline(found | {"images": [6, 6]})
    assert "±" not in headline(kid_of(x[:2], y[:2]) | {"images": [2, 2]})


def test_it_is_near_zero_between_halves_and_not_between_sets():
    x, y = np.random.default_rng(0).normal(size=(2, 300, 16))
    assert abs(kid_of(x, y[:200])["kid"]) < 0.03 < 0.5 < kid_of(x, y + 0.5)["kid"]


def test_inception_equals_torch_fidelity_on_random_weights(tmp_path):
    recorded = np.load(Path(__file__).parents[2] / "forensics_core/networks/inception_reference.npz")
    arrays = random_inception(json.loads(recorded["shapes"].item()))
    safetensors.numpy.save_file(arrays, tmp_path / "old")
    features = load_features(tmp_path / "old")
    assert_close(features.of(photo()), recorded["features"])
    assert "is not known" in features.caveat


def test_the_hubs_inception_knows_a_cat_and_a_cup():
    try:
        arrays = backbones.read_weights(REPOSITORY)[1]
    except UsageError as error:
        pytest.skip(str(error))
    features = load_features(REPOSITORY)
    cat, cup = (
        (features.of(support.photo(name)) @ arrays["fc.weight"].T + arrays["fc.bias"]).argmax()
        for name in ("chelsea.png", "coffee.png")
    )
    assert 281 <= cat <= 285 and cup in (967, 968)  # ImageNet's house cats; espresso and cup
    assert "cannot be compared" in features.caveat


@pytest.mark.usefixtures("dinov2")
def test_the_command_names_its_features_and_its_limits(tmp_path, streets):
    assert main(["kid", str(streets / "modern"), str(streets / "retro"), f"--out={tmp_path}"]) == 0
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["kid"] > 1 and metrics["subset_size"] == 4 and "dinov2" in metrics["features"]
    assert not metrics["comparable"] and "cannot be compared" in (tmp_path / "report.html").read_text()


def test_one_image_and_a_pickle_are_refused(tmp_path, streets, refused):
    (tmp_path / "one.jpg").write_bytes((streets / "modern/0.jpg").read_bytes())
    assert "at least two" in refused("kid", tmp_path, streets / "retro", "--out", tmp_path / "out")
    call = "kid", streets / "modern", streets / "retro", "--out", tmp_path / "out"
    assert "never opened" in refused(*call, "--inception", tmp_path / "one.jpg")
