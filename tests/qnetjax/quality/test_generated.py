import shutil

import numpy as np
import pytest

import qnetjax
from input_pipeline.datasets.reading import Records, read_faces
from input_pipeline.faces.generated import open_tree, split
from qnetjax.main import main


def test_records_have_the_papers_labels_and_are_split_by_sample(tree, tmp_path):
    (tree / "warped/5").rename(tree / "warped/000020")
    prepared = qnetjax.prepare_faces(tree, tmp_path / "tfds")
    stored = Records(prepared)
    records = {name: stored[part, name] for part, names in prepared.names_by_split.items() for name in names}
    assert len(records) == 3 * 6 * 4
    for name, label, generator in (
        ("warped/4/0", 0.18, 2),
        ("warped/000020/1", 0.9, 2),
        ("shrunk/4/0", 0.72, 1),
    ):
        record = records[f"{name}.jpg"]
        assert (record["label"], record["generator"]) == (pytest.approx(label), generator)

    training, validation = read_faces(prepared).values()
    kept, held = ({(s.generator, s.latent) for s in part.samples} for part in (training, validation))
    assert (len(kept), len(held), kept & held) == (9, 3, set())
    sample = validation.samples[7]
    assert sample.label == pytest.approx(records[sample.name]["label"])
    np.testing.assert_array_equal(validation.read(sample), open_tree(tree).read(sample))


def test_a_broken_image_is_named_and_skipped(tree, tmp_path, capsys):
    (tree / "shrunk/2/1.jpg").write_bytes(b"")
    (tree / "shrunk/2/._1.jpg").write_bytes(b"")
    assert main(["prepare", f"--data={tree}", f"--data_dir={tmp_path / 'tfds'}"]) == 1
    said = capsys.readouterr()
    assert "shrunk/2/1.jpg" in said.err
    assert "1 skipped" in said.out


def test_trees_without_labels_or_domains_are_refused(tree, tmp_path, refused):
    def reason(folder=tree):
        return refused("prepare", f"--data={folder}", f"--data_dir={tmp_path / 'tfds'}")

    assert "a folder for each generator" in reason(tree / "warped")
    (tree / "warped/3").rename(tree / "warped/final")
    assert "warped/final is not an iteration" in reason()
    shutil.rmtree(tree / "warped")
    for iteration in range(5):
        shutil.rmtree(tree / f"shrunk/{iteration}")
    assert "shrunk has one iteration" in reason()
    shutil.rmtree(tree / "shrunk")
    assert "one generator, blotched" in reason()
    assert not (tmp_path / "tfds").exists()


def test_the_real_tree(real_data):
    faces = open_tree(real_data / "faces/generated")
    assert faces.generators == ("dcgan", "stylegan", "stylegan2", "wgan")
    labels = {sample.name: sample.label for sample in faces.samples}
    assert labels["wgan/000010/000.jpg"] == pytest.approx(0.18)
    assert 0.08 < len(split(faces)["validation"].samples) / len(labels) < 0.12
