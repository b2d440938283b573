"""The frame of `reproduce`, on a table whose training writes a number and whose scores follow from it."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

from forensics_base.errors import RunStopped, UsageError
from forensics_core.intervals import Statistic, auc, mean
from forensics_core.reproducing import SCALES, Recipe, Row, Setup, Table
from forensics_core.reproducing.cells import Reproducer
from forensics_core.reproducing.figures import SeedMean
from forensics_core.summary import Layout

BASE = np.linspace(0.1, 0.5, 40)


class Toy:
    """A run's skill is its loss.mask, plus loss.edge for each seed."""

    def __init__(self, tmp_path):
        self.trained, self.scored, self.faults = [], [], {}
        self.out, self.data = tmp_path / "out", {"first": tmp_path / "first"}
        for name in "first", "second":
            (tmp_path / name).mkdir()
        rows = {
            "good": self.row(0.3, 0.01, published={"ap": 0.735}),
            "poor": self.row(0.1, 0.02),
            "floor": Row(model=0.0),
        }
        table = Table(
            "Toys",
            rows,
            {"first": "a set", "second": "another set"},
            lambda folder: {"first": folder},
            self.set_up,
            Layout({"Pixels": {"ap": "AP"}}, ["ap"], {"ap": "AP"}, ["files"], ["floor"], "files.csv"),
            lambda rows: {"ap": Statistic.of_values(mean, {i: row["ap"] for i, row in enumerate(rows)})},
            lambda rows: {"files": len(rows)},
            "the paper's set",
        )
        self.reproducer = Reproducer("magjax", {"toys": table}, self.train)

    @staticmethod
    def row(skill, by_seed, **fields):
        settings = {"loss.mask": skill, "loss.edge": by_seed}
        recipes = {scale: Recipe("mag", settings | {"num_steps": 100}, 60) for scale in SCALES}
        return Row(recipes | {"paper": Recipe("mag", settings)}, **fields)

    def set_up(self, data, scale, folder, data_dir):
        missing = [] if "second" in data else ["The set <second> was not given."]
        return Setup({"training": {"data.source": data["first"]}}, dict.fromkeys(data, self.score), missing)

    def train(self, config, workdir):
        self.trained.append(cell := (workdir.parent.name, config.seed))
        if cell in self.faults:
            raise self.faults.pop(cell)
        workdir.mkdir(parents=True, exist_ok=True)
        (workdir / "skill").write_text(str(config.loss.mask + config.seed * config.loss.edge))

    def score(self, model):
        self.scored.append(model)
        skill = float((model / "skill").read_text()) if isinstance(model, Path) else float(model)
        return [{"path": f"{i}.png", "error": None, "ap": base + skill} for i, base in enumerate(BASE)]

    def __call__(self, **options):
        self.trained.clear(), self.scored.clear()
        return self.reproducer.reproduce("toys", self.out, **{"scale": "cpu", "data": self.data} | options)

    def text(self, name="summary.md"):
        return (self.out / name).read_text()


@pytest.fixture
def toy(tmp_path):
    return Toy(tmp_path)


def test_a_table_has_means_spreads_differences_published_figures_and_departures(toy):
    good, poor, floor = toy()["metrics"].values()
    assert good["ap"] == pytest.approx(0.61) and good["spread"]["ap"] == pytest.approx(0.01)
    assert poor["by_seed"]["ap"] == pytest.approx({0: 0.4, 1: 0.42, 2: 0.44})
    assert floor["ap"] == pytest.approx(0.3) and not floor["spread"]
    gap = good["differences"]["poor"]["ap"]
    assert gap["difference"] == pytest.approx(0.19) and gap["by_seed"] == pytest.approx([0.2, 0.19, 0.18])
    assert good["differences"]["floor"]["ap"]["by_seed"] == pytest.approx([0.3, 0.31, 0.32])
    for text in map(toy.text, ("summary.md", "report.html")):
        assert "0.610 ± 0.010" in text and "0.735" in text and "It is better than poor and floor." in text
        assert "The set &lt;second&gt; was not given." in text and "num_steps 100 (unset)" in text
        assert str(toy.out.parent) not in text
    row = next(csv.DictReader(toy.text("summary.csv").splitlines()))
    assert float(row["first: ap spread"]) == pytest.approx(0.01) and row["published: ap"] == "0.735"
    assert len(json.loads(toy.text("results.json"))["results"]) == 7 * len(BASE)


def test_a_lead_that_one_seed_reverses_may_be_chance(toy):
    toy.reproducer.add_row("toys", "erratic", like="poor", settings={"loss.mask": 0.0, "loss.edge": 0.2})
    assert toy()["metrics"]["good"]["differences"]["erratic"]["ap"]["p_value"] < 0.001
    assert "Its difference from erratic may be chance." in toy.text()


def test_the_plan_comes_first_and_can_stand_alone(toy, capsys):
    toy(plan=True, seeds=2, settings={"num_steps": "150"})
    plan = capsys.readouterr().out
    assert "good: 2 × 150 steps of mag; 3 hours" in plan and "second: not given" in plan
    assert "estimate is 6 hours on 2 cores" in plan and not toy.out.exists()


def test_going_on_does_only_the_new_seeds_and_sets(toy, tmp_path):
    first = toy(seeds=1)
    assert toy(seeds=1)["metrics"] == first["metrics"] and not toy.trained + toy.scored
    toy(seeds=2)
    assert toy.trained == [("good", 1), ("poor", 1)]
    both = toy(seeds=2, data=toy.data | {"second": tmp_path / "second"})
    assert len(toy.scored) == 5 and list(both["metrics"]) == ["first", "second"]


def test_a_cell_that_died_is_no_longer_marked_as_running_once_it_ends(toy, tmp_path):
    toy(seeds=1)
    file = toy.out / "scores/poor/0.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"running": True}))
    toy(seeds=1, data=toy.data | {"second": tmp_path / "second"})
    assert json.loads(file.read_text())["running"] is False


@pytest.mark.parametrize("fault", [RunStopped("loss is nan.", 1), MemoryError(), UsageError("No weights.")])
def test_a_failed_run_costs_its_cell_and_is_tried_again(toy, fault):
    toy.faults["good", 1] = fault
    found = toy()
    assert list(found["failed"]) == ["good, seed 1"] and "good, seed 1 failed" in toy.text()
    assert found["metrics"]["good"]["by_seed"]["ap"] == pytest.approx({0: 0.6, 2: 0.62})
    assert not toy()["failed"] and toy.trained == [("good", 1)]


def test_a_row_whose_runs_all_fail_stays_in_the_table(toy):
    toy.faults["good", 0] = ValueError()
    metrics = toy(seeds=1)["metrics"]
    assert metrics["good"]["ap"] is None and metrics["poor"]["ap"] == pytest.approx(0.4)


def test_a_signal_stops_all_and_a_cell_that_killed_the_process_goes_last(toy):
    toy.faults["poor", 0] = RunStopped("Stopped.", 143)
    with pytest.raises(RunStopped):
        toy(seeds=2)
    assert toy.trained == [("good", 0), ("poor", 0)]
    file = toy.out / "scores/poor/0.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"running": True}))
    toy(seeds=2)
    assert toy.trained == [("good", 1), ("poor", 1), ("poor", 0)]


def test_cells_of_other_settings_scales_or_files_are_never_mixed_in(toy):
    toy(seeds=1)
    assert (
        "num_steps was 100 and is now 50"
        in toy(seeds=1, settings={"num_steps": 50})["failed"]["good, seed 0"]
    )
    with pytest.raises(UsageError, match="its scale is cpu"):
        toy(scale="paper")
    (toy.data["first"] / "new.png").touch()
    with pytest.raises(UsageError, match="its first had other files"):
        toy()


def test_a_users_model_is_scored_at_every_start(toy):
    toy.reproducer.add_row("toys", "mine", model=0.25)
    toy(seeds=1, rows=["mine"])
    toy.reproducer.add_row("toys", "mine", model=0.5)
    metrics = toy(seeds=1, rows=["mine"], models=["0.125"])["metrics"]
    assert {name: round(entry["ap"], 3) for name, entry in metrics.items()} == {
        "mine": 0.8,
        "0.125": 0.425,
        "floor": 0.3,
    }


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"data": {"frist": "."}}, "no data named frist"),
        ({"data": {"first": "nowhere"}}, "first=nowhere does not exist"),
        ({"data": {}}, "needs data"),
        ({"scale": "smoke"}, "makes up its own data"),
        ({"rows": ["best"]}, "no row best"),
        ({"seeds": 0}, "at least 1"),
        ({"settings": {"steps": 1}}, "has the key steps"),
    ],
)
def test_a_wrong_call_is_refused_before_anything_is_written(toy, options, words):
    with pytest.raises(UsageError, match=words):
        toy(**options)
    assert not toy.out.exists()


def test_the_mean_over_seeds_is_of_figures_and_not_of_scores():
    labels, rng = np.arange(30) % 2, np.random.default_rng(0)
    scores = [labels + rng.normal(size=30) for _ in range(2)]
    runs = [Statistic(auc, np.column_stack([range(30), each, labels])) for each in scores]
    by_hand = [(each[labels == 1][:, None] > each[labels == 0]).mean() for each in scores]
    assert SeedMean.of(runs).value == pytest.approx(np.mean(by_hand))
    assert SeedMean.of(runs[:1] * 3).interval() == pytest.approx(runs[0].interval())
