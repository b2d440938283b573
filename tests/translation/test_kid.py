import itertools
import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from magjax.main import main
from magjax.translation.kid import kid_of, load_features, mmd2
from tests.networks.record_references import photo, random_inception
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
    assert kid_of(x, y) == pytest.approx({"kid": wanted, "std": 0, "subsets": 100, "subset_size": 6})


def test_it_is_near_zero_between_halves_and_not_between_sets():
    x, y = np.random.default_rng(0).normal(size=(2, 300, 16))
    assert abs(kid_of(x, y[:200])["kid"]) < 0.03 < 0.5 < kid_of(x, y + 0.5)["kid"]


def test_inception_equals_torch_fidelity_on_random_weights(tmp_path):
    recorded = np.load(Path(__file__).parents[1] / "networks/inception_reference.npz")
    arrays = random_inception(json.loads(recorded["shapes"].item()))
    safetensors.numpy.save_file(arrays, tmp_path / "old")
    features = load_features(tmp_path / "old")
    assert_close(features.of(photo()), recorded["features"])
    safetensors.numpy.save_file(arrays | {"fc.bias": np.zeros(1000)}, tmp_path / "new")
    assert features.published and not load_features(tmp_path / "new").published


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
