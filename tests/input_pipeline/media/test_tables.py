import csv
import io
import random

import pytest

from forensics_base.errors import UsageError
from forensics_core.exchange.scores import read_scores
from input_pipeline.manifests import read_manifest
from input_pipeline.media.tables import read_names, read_table


def as_saved(rng, path, header, rows):
    """The table as some spreadsheet saves it: columns in any order, under a title, among empty rows."""
    order = rng.sample(range(len(header)), len(header))
    table = [[rng.choice([str.lower, str.upper, str.title])(cell) for cell in header], *rows]
    table = [[row[place] for place in order] for row in table]
    for filler in rng.choices([[], [""] * len(header), ["# checked"]], k=rng.randrange(4)):
        table.insert(rng.randrange(len(table) + 1), filler)
    text = io.StringIO()
    csv.writer(
        text,
        delimiter=rng.choice(",;\t"),
        lineterminator=rng.choice(["\n", "\r\n"]),
        quoting=rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    ).writerows([["Our images, May 2024"]] * rng.randrange(2) + table)
    path.write_bytes(text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig"])))
    return path


def some_names(rng):
    letters = "abéф ,;'\"=&"
    return [f"x{''.join(rng.choices(letters, k=4))}{index}.JPG" for index in range(rng.randrange(1, 6))]


def test_a_list_gives_its_names_however_it_is_saved(tmp_path):
    for rng in map(random.Random, range(200)):
        names, folder = some_names(rng), rng.choice(["", "fakes/", "C:\\My data\\"])
        rows = [[folder + name, rng.choice(["1", "0,5", "fake", ""])] for name in names]
        assert read_names(as_saved(rng, tmp_path / "x.csv", ["image", "label"], rows)) == names


def test_scores_are_the_same_however_they_are_saved(tmp_path):
    for rng in map(random.Random, range(200)):
        scores, mark = {name: rng.random() for name in some_names(rng)}, rng.choice(".,")
        rows = [[name, str(score).replace(".", mark), "a; b, c"] for name, score in scores.items()]
        path = as_saved(rng, tmp_path / "x.csv", ["path", "score", "note"], rows)
        assert read_scores(path, list(scores)) == scores


def test_a_manifest_is_the_same_however_it_is_saved(tmp_path):
    for rng in map(random.Random, range(200)):
        words = rng.choice([("0", "1"), ("0.0", "1,0"), ("Real", "FAKE"), ("FALSE", "TRUE")])
        wanted = [(name, rng.random() < 0.5, rng.choice(["train", "test"])) for name in some_names(rng)]
        rows = [[name, "m\\a.png" * forged, words[forged], split.title()] for name, forged, split in wanted]
        found = read_manifest(
            as_saved(rng, tmp_path / "x.csv", ["image", "mask", "label", "split"], rows), "image"
        )
        assert [(row.name, row.forged, row.split) for row in found] == wanted
        assert [row.mask for row in found] == [tmp_path / "m/a.png" if row[1] else None for row in wanted]


def test_damaged_text_is_read_or_refused_and_never_crashes(tmp_path):
    for rng in map(random.Random, range(300)):
        text = list("image,mask,label\na.jpg,m.png,1\nb.jpg,,0\n")
        for _ in range(rng.randrange(1, 5)):
            text[rng.randrange(len(text))] = rng.choice(["", *'",;\t\n#\0/\\~.'])
        (tmp_path / "x.csv").write_text("".join(text))
        for read in read_names, lambda path: read_manifest(path, "image"):
            try:
                assert read(tmp_path / "x.csv")
            except UsageError as error:
                assert "x.csv" in str(error)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("a.jpg\n\n# b.jpg\nc d.png", ["a.jpg", "c d.png"]),
        ("Fake/a.jpg,Masks/a.npz\nFake/b.jpg,None\n", ["a.jpg", "b.jpg"]),
        ("a.jpg 1\nb.jpg b_mask.png\n", ["a.jpg", "b.jpg"]),
        ("a.jpg;0,5\nb.jpg;0,25\n", ["a.jpg", "b.jpg"]),
        ("image\na.jpg\nimage\nb.jpg\n", ["a.jpg", "b.jpg"]),
        ("Column1;n\nIMG_001_IMG_002;1000\nx/IMG_003.npz;2\n", ["IMG_001_IMG_002", "IMG_003.npz"]),
        ("name;label\ncat;1\ndog;0\n", ["cat", "dog"]),
    ],
)
def test_plain_lists(tmp_path, text, names):
    (tmp_path / "x.txt").write_text(text)
    assert read_names(tmp_path / "x.txt") == names


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"image,label\n", "names no images"),
        (b"a.jpg\nand the rest\n", "line 2, names no image"),
        (b'a.jpg,"rough\nb.jpg,fine\n', "line 1, has a quote that is never closed"),
        ("a.jpg".encode("utf-16"), "not UTF-8"),
    ],
)
def test_an_unclear_list_is_refused(tmp_path, content, cause):
    (tmp_path / "x.txt").write_bytes(content)
    with pytest.raises(UsageError, match=cause):
        read_names(tmp_path / "x.txt")


def test_an_open_quote_does_not_swallow_rows(tmp_path):
    (tmp_path / "x.csv").write_text('path,score,note\na,1,"5 inch\nb,0,\n')
    with pytest.raises(UsageError, match="line 2, has a quote"):
        read_table(tmp_path / "x.csv", ["path", "score"])


def test_scores_of_unknown_videos_are_counted(tmp_path, caplog):
    (tmp_path / "x.csv").write_text("path,score\na.mp4,1\nb.mp4,0\n")
    assert read_scores(tmp_path / "x.csv", ["a.mp4"]) == {"a.mp4": 1}
    assert "none of the videos: 1, such as 'b.mp4' in line 3" in caplog.text
