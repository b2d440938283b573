"""python -m benchmarks.qnet_left_out GENERATED_FACES REAL_FACES

Trains the shipped recipe with each generator left out in turn, with and without gradient reversal, and
prints the pair agreement on all faces of that generator. The frozen backbone sees each face once.
"""

import argparse
import functools
import itertools
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.tables import as_text
from forensics_core import loop, process
from forensics_core.config import load_config
from input_pipeline.faces.generated import open_tree
from qnetjax import train_qnet as task
from qnetjax.quality_data import plain_inputs
from qnetjax.quality_metrics import mean_agreement
from qnetjax.quality_model import Encoder, build_encoder, build_qnet, predictor, read_model


def remembering(encode: Encoder) -> Encoder:
    known: dict[int, np.ndarray] = {}

    def recall(faces: np.ndarray) -> np.ndarray:
        keys = [hash(face.tobytes()) for face in faces]
        if new := {key: face for key, face in zip(keys, faces, strict=True) if key not in known}:
            known.update(zip(new, encode(np.array(list(new.values()))), strict=True))
        return np.array([known[key] for key in keys])

    return recall


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faces")
    parser.add_argument("real")
    flags = parser.parse_args()
    process.keep_freed_memory()
    recipe, faces = (
        load_config("qnet_dino", {"data.source": flags.faces, "data.real": flags.real}),
        open_tree(flags.faces),
    )
    encode = remembering(build_encoder(recipe.qnet))
    inputs = encode(plain_inputs(faces, faces.samples, recipe.data))
    rows: dict[str, dict[str, float | None]] = {}
    for reversal, generator in itertools.product((1.0, 0.0), faces.generators):
        recipe.loss.reversal, recipe.data.left_out = reversal, generator
        with tempfile.TemporaryDirectory() as folder:
            loop.run(recipe, Path(folder), functools.partial(task.build_task, encode=encode))
            params = read_model(folder).weights["qnet"]
        found = predictor(build_qnet(recipe.qnet, len(faces.generators) - 1), params)(inputs)
        row = rows.setdefault("with reversal" if reversal else "without", {})
        own = [place for place, sample in enumerate(faces.samples) if sample.generator == generator]
        samples = [faces.samples[place] for place in own]
        row[generator] = mean_agreement(np.asarray(found.quality)[own], samples)["pair_agreement"]
    for row in rows.values():
        row["mean"] = float(np.mean([value for value in row.values() if value is not None]))
    print(as_text("left out", rows, {name: name for name in (*faces.generators, "mean")}))


if __name__ == "__main__":
    main()
