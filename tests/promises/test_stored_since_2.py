"""What release 2 added to the things that users store."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import magjax
from tests.magjax.baselines.tiny import TINY_MANTRA
from tests.promises import test_stored
from tests.promises.record import ADDED, check
from tests.support import logged

RELEASES = sorted(set(Path(__file__).parent.glob("release_*")) - {Path(__file__).with_name("release_1")})


@pytest.fixture(autouse=True, params=RELEASES, ids=lambda path: path.name)
def stored(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "stored"))


@pytest.mark.parametrize("name", ADDED)
def test_an_export_gives_the_results_that_it_gave(name, request):
    test_stored.test_an_export_gives_the_results_that_it_gave(name, request)


def test_a_check_gives_the_results_that_it_gave():
    check("now")
    now, then = (json.loads(Path(folder, "results.json").read_text()) for folder in ("now", "results/check"))
    test_stored.assert_still_holds(now, then)


def test_a_workdir_with_batch_norm_predicts_and_resumes():
    workdir = Path("workdir_batch_norm")
    restored, exported = map(magjax.load_model, (workdir, "exports/ManTra-Net"))
    assert np.any(restored.variables["batch_stats"]["norm"]["mean"])
    np.testing.assert_array_equal(restored("photo.png").map, exported("photo.png").map)
    before = logged(workdir)
    magjax.train(magjax.load_config("mantra", TINY_MANTRA | {"num_steps": 6}), workdir)
    after = logged(workdir)
    assert after[:4] == before and [line["step"] for line in after[4:]] == [5, 6]
