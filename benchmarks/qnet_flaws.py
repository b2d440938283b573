"""python -m benchmarks.qnet_flaws SHARP_FACES UNSEEN_GENERATORS OTHER_PHOTOS [--model MODEL ...]

Whether a Q-Net sees pixelation, softness and a missing face, and how it orders the faces of generators that
it never met. SHARP_FACES are cropped faces of 256 pixels that it did not train on. OTHER_PHOTOS show no face.
"""

import argparse
from collections.abc import Sequence

import cv2
import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.tables import as_text
from input_pipeline.faces.generated import FaceSet, open_tree
from input_pipeline.media.files import images_in
from input_pipeline.media.images import read_upright
from input_pipeline.media.pixels import resize
from qnetjax.quality_model import Scorer, read_model

_ENLARGEMENTS = {"pixelated": cv2.INTER_NEAREST, "soft": cv2.INTER_CUBIC}


def figures(
    score: Scorer, sharp: Sequence[np.ndarray], unseen: FaceSet, others: Sequence[np.ndarray]
) -> dict[str, float]:
    """Returns the shares that `filter` keeps, and how often a face beats a worse one."""
    own = np.array(score(sharp))
    found = {"sharp kept": float(np.mean(own >= score.threshold))}
    for name, way in _ENLARGEMENTS.items():
        flawed = np.array(
            score([cv2.resize(resize(x, 32, 32), x.shape[1::-1], interpolation=way) for x in sharp])
        )
        found[f"{name} kept"] = float(np.mean(flawed >= score.threshold))
        found[f"over {name}"] = float(np.mean(own > flawed))
    found["others kept"] = float(np.mean(np.array(score(others)) >= score.threshold))
    for generator in unseen.generators:
        samples = [sample for sample in unseen.samples if sample.generator == generator]
        first, *_, last = sorted({sample.iteration for sample in samples})
        samples = [sample for sample in samples if sample.iteration in (first, last)]
        late = [sample.iteration == last for sample in samples]
        found[generator] = float(roc_auc_score(late, score([unseen.read(sample) for sample in samples])))
    return found | {"late over early": float(np.mean([found[name] for name in unseen.generators]))}


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("sharp")
    parser.add_argument("unseen")
    parser.add_argument("others")
    parser.add_argument("--model", nargs="+", default=["shipped"])
    flags = parser.parse_args()
    sharp, unseen = [read_upright(path) for path in images_in(flags.sharp)], open_tree(flags.unseen)
    others = [read_upright(path) for path in images_in(flags.others)]
    rows = {model: figures(Scorer(read_model(model)), sharp, unseen, others) for model in flags.model}
    print(as_text("model", rows, {key: key for key in rows[flags.model[0]]}))


if __name__ == "__main__":
    main()
