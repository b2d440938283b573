"""`qnetjax evaluate` on generated faces leaves out those that a run trained on."""

import json

import qnetjax
from input_pipeline.faces import generated


def test_only_the_faces_that_a_run_held_out_are_scored(qnet_run, tree, tmp_path):
    parts = generated.split(generated.open_tree(tree))
    held_out = {sample.name for sample in parts["validation"].samples}
    found = qnetjax.evaluate_quality(tmp_path, tree, [qnet_run])
    assert {row["path"] for row in json.loads((tmp_path / "results.json").read_text())["results"]} == held_out
    for entry in found.values():
        assert (entry["faces"], entry["training_files_left_out"]) == (len(held_out), 72 - len(held_out))
        assert entry["intervals"]["pair_agreement"] is None
    page = (tmp_path / "report.html").read_text()
    assert "too few files to judge pair agreement" in page and str(qnet_run.parent) not in page

    found = qnetjax.evaluate_quality(tmp_path, tree, [qnet_run], split="train")["sharpness"]
    assert (found["faces"], found["training_files_left_out"]) == (len(parts["train"].samples), 0)
    assert "They are included" in found["notes"][0]
