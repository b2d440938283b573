"""python -m benchmarks.qnet_swaps SWAPS [SWAPS ...] [--model MODEL]

How much quality a face loses by being swapped. Each folder has real/ and fake/, whose videos pair up in the
order of their names, as those of UADFV and of Celeb-DF's samples do.
"""

import argparse
import itertools
from pathlib import Path

import numpy as np

from benchmarks.tables import as_text
from input_pipeline.faces.crops import faces_in
from input_pipeline.faces.finder import load_finder
from input_pipeline.media.video import Frames
from qnetjax.quality_model import Scorer, read_model


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("swaps", type=Path, nargs="+")
    parser.add_argument("--model")
    flags = parser.parse_args()
    scorer, finder, rows = Scorer(read_model(flags.model)), load_finder(), {}

    def quality(path: Path) -> float:
        frames = (pixels for _, pixels in itertools.islice(Frames(path), 0, 12, 2))
        return float(np.mean(scorer([face.pixels for each in frames for face in faces_in(each, finder)[:1]])))

    for folder in flags.swaps:
        real, fake = (np.array([quality(p) for p in sorted(folder.glob(f"{k}/*"))]) for k in ("real", "fake"))
        losses = real - fake
        rows[folder.name] = {
            "source": real.mean(),
            "swap": fake.mean(),
            "loss": losses.mean(),
            "its standard error": losses.std(ddof=1) / len(losses) ** 0.5,
        }
    print(as_text("set", rows, {key: key for key in rows[folder.name]}))


if __name__ == "__main__":
    main()
