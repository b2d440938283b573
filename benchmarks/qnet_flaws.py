"""python -m benchmarks.qnet_flaws SHARP_FACES UNSEEN_GENERATORS [--model MODEL ...]

Whether a Q-Net sees pixelation and softness, and how it orders the faces of generators that it never met.
SHARP_FACES are cropped faces of 256 pixels that it did not train on.
"""

import argparse
from collections.abc import Callable, Sequence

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
    score: Callable[[Sequence[np.ndarray]], Sequence[float]], sharp: Sequence[np.ndarray], unseen: FaceSet
) -> dict[str, float]:
    """Returns how often a face beats itself at 32 pixels, and a generator's last faces beat its first."""
    found, own = {}, np.array(score(sharp))
    for name, way in _ENLARGEMENTS.items():
        enlarged = [cv2.resize(resize(face, 32, 32), face.shape[1::-1], interpolation=way) for face in sharp]
        found[f"over {name}"] = float(np.mean(own > score(enlarged)))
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
    parser.add_argument("--model", nargs="+", default=["shipped"])
    flags = parser.parse_args()
    sharp, unseen = [read_upright(path) for path in images_in(flags.sharp)], open_tree(flags.unseen)
    rows = {model: figures(Scorer(read_model(model)), sharp, unseen) for model in flags.model}
    print(as_text("model", rows, {key: key for key in rows[flags.model[0]]}))


if __name__ == "__main__":
    main()
