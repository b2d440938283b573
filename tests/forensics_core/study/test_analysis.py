"""All ratings here are made up, with counts chosen by hand."""

import json

import pytest
from scipy.stats import binomtest

import magjax
import qnetjax
from forensics_core.study import share

HEADER = "study,rater,item,answer\n"


def study(folder, design, items, answers, **facts):
    """`answers` has each rater's, in the order of the items."""
    key = {"version": 1, "study": "bcd", "design": design, "items": {f"i{n}": i for n, i in enumerate(items)}}
    (folder / "key.json").write_text(json.dumps(key | facts))
    for rater, given in answers.items():
        rows = (f"bcd,{rater},i{n},{answer}\n" for n, answer in enumerate(given.split(",")))
        (folder / f"{rater}.csv").write_text(HEADER + "".join(rows))
    return folder


@pytest.fixture
def fooling(tmp_path):
    items = [{"folder": folder} for folder in "rraab"]
    answers = {"ann": "real,real,real,fake,fake", "bo": "real,fake,real,real,"}
    return study(tmp_path, "real_or_fake", items, answers, folders=list("rab"))


def faces(*qualities):
    return {"faces": [{"quality": quality} for quality in qualities]}


@pytest.mark.parametrize(("hits", "total"), [(0, 6), (7, 10), (40, 40)])
def test_intervals_equal_scipys(hits, total):
    assert share(hits, total)["interval"] == pytest.approx(binomtest(hits, total).proportion_ci(), abs=1e-6)


def test_fooling_rates(fooling):
    found = magjax.analyse_study(fooling, fooling, fooling / "out")
    assert {name: (row["share"], row["count"]) for name, row in found["fooling_rate"].items()} == {
        "a": (0.75, 4),
        "b": (0, 1),
    }
    assert (found["real_called_real"]["share"], found["unanswered"]) == (0.75, 1)
    assert found["fooling_rate"]["a"]["interval"] is None
    assert "too few" in (fooling / "out/report.html").read_text()


def test_an_interval_counts_pictures_and_the_report_has_no_full_path(tmp_path):
    folders = [str(tmp_path / name) for name in ("real", "my mag/translated", "unit/translated")]
    answers = dict.fromkeys(("ann", "bo"), "real,real,real,real,fake,fake")
    study(tmp_path, "real_or_fake", [{"folder": folders[1]}] * 6, answers, folders=folders)
    found = magjax.analyse_study(tmp_path, tmp_path, tmp_path / "out")["fooling_rate"][folders[1]]
    assert found["count"] == 12 and found["interval"] == pytest.approx(binomtest(4, 6).proportion_ci())
    page = (tmp_path / "out/report.html").read_text()
    assert "my mag/translated" in page and tmp_path.name not in page


def test_agreement_counts_only_pairs_that_all_answered_alike(tmp_path):
    items = [
        faces(0.9, 0.1),
        faces(0.2, 0.7),
        faces(0.8, 0.3),
        faces(0.5, 0.5),
        faces(0.9, 0.1),
        faces(0.9, 0.1),
    ]
    same = "left,right,right,left,"
    study(tmp_path, "pairs", items, {"a": same + "left,left", "b": same + "left,left", "c": same + "right,"})
    found = qnetjax.analyse_study(tmp_path, tmp_path, tmp_path / "out")
    assert (found["agreement"]["share"], found["agreement"]["count"]) == (2.5 / 4, 4)
    assert found["unanimous"]["share"] == 4 / 5


def test_good_faces_by_range_and_the_threshold(tmp_path):
    items = [faces(quality) for quality in (0.15, 0.41, 0.49, 0.6, 1.0)]
    answers = {"a": "real,real,unsure,real,clearly real", "b": "real,real,unsure,fake,real"}
    study(tmp_path, "levels", items, answers | {"c": "fake,clearly fake,real,clearly real,real"})
    found = qnetjax.analyse_study(tmp_path, tmp_path, tmp_path / "out")
    rated = {name: row["share"] for name, row in found["good"].items() if row["count"]}
    assert rated == {"0.1 to 0.2": 1, "0.4 to 0.5": 0.5, "0.6 to 0.7": 1, "0.9 to 1.0": 1}
    assert found["threshold"] == 0.6


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";").upper().replace("ANN", "ann"),
        lambda text: text.replace(",", "\t") + "\t\t\t\n\n",
        lambda text: "My ratings,,,\n\n" + text,
        lambda text: "sep=;\n" + text.replace(",", ";"),
        lambda text: text.replace("\n", ",note\n") + "\ufeff" + HEADER,
    ],
)
def test_a_file_saved_by_a_spreadsheet_gives_the_clean_result(fooling, saved):
    clean = magjax.analyse_study(fooling, fooling, fooling / "out")
    (fooling / "ann.csv").write_bytes(saved((fooling / "ann.csv").read_text()).encode())
    assert magjax.analyse_study(fooling, fooling, fooling / "out") == clean


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (HEADER + "xyz,cy,i0,real", "third.csv, line 2, is from another study"),
        (HEADER + "bcd, ANN ,i0,real", "rater ANN is counted twice"),
        (HEADER + "bcd,cy,i0,maybe", "'maybe' is none of real, fake"),
        (HEADER + "bcd,cy,i9,real", "'i9'"),
        (HEADER, "holds no answers"),
        ("a,b\n1,2", "names the columns"),
    ],
)
def test_wrong_ratings_are_refused_by_name(fooling, refused, content, words):
    (fooling / "third.csv").write_text(content)
    assert words in refused("study", "--study", fooling, "--ratings", fooling, "--out", fooling / "out")
    assert not (fooling / "out").exists()


def test_a_raters_file_of_another_kind_is_named(fooling, caplog):
    (fooling / "bo.csv").rename(fooling / "bo.xlsx")
    magjax.analyse_study(fooling, fooling, fooling / "out")
    assert "bo.xlsx: It is not named as a CSV file." in caplog.text


def test_a_file_given_twice_and_a_mixed_call_are_refused(fooling, refused):
    call = "study", "--study", fooling, "--out", fooling / "out"
    assert "counted twice" in refused(*call, "--ratings", fooling / "bo.csv", fooling / "bo.csv")
    assert "Give either --real and --fake" in refused(*call, "--real", fooling)
