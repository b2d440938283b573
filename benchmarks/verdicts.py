"""python -m benchmarks.verdicts --honest DIR... [--forged DIR] [--bars] [--every=N] [--model=MODEL]

A splice model's verdicts on photos that have no masks. AUC sets the forged against the first honest folder.
With --bars it counts the verdicts that change when a photo gets bars or a frame; both are saved as JPEG 90.
"""

import argparse
import itertools

import numpy as np

import magjax
from benchmarks.tables import wilson
from forensics_core import process
from forensics_core.metrics import Ranking
from input_pipeline.media.files import images_in
from input_pipeline.media.images import encode, read_upright

_BORDERS = (0.17, 0, 0), (0, 0.3, 0), (0.06, 0.06, 255), (0.25, 0.03, 32)  # above, beside, and their grey


def with_border(pixels: np.ndarray, above: float, beside: float, grey: int) -> np.ndarray:
    rows, columns = round(above * pixels.shape[0]), round(beside * pixels.shape[1])
    return np.pad(pixels, ((rows, rows), (columns, columns), (0, 0)), constant_values=grey)


def share(flags: list[bool]) -> str:
    low, high = wilson(float(np.mean(flags)), len(flags))
    return f"{sum(flags)} of {len(flags)}, {np.mean(flags):.0%} ({100 * low:.0f}–{100 * high:.0f})"


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--honest", nargs="+", required=True)
    parser.add_argument("--forged", nargs=1, default=[])
    parser.add_argument("--bars", action="store_true")
    parser.add_argument("--every", type=int, default=1, help="take only every Nth photo of each folder")
    parser.add_argument("--model")
    flags = parser.parse_args()
    process.cache_compilations()
    process.keep_freed_memory(up_to=32 * 2**20)
    model = magjax.load_model(flags.model)
    sets = {folder: images_in(folder)[:: flags.every] for folder in flags.forged + flags.honest}

    def flagged(pixels: np.ndarray) -> bool:
        return model(read_upright(encode(pixels, "JPEG", quality=90))).score > 0.5

    if flags.bars:
        pairs = zip(map(read_upright, itertools.chain(*sets.values())), itertools.cycle(_BORDERS))
        print("changed:", share([flagged(x) != flagged(with_border(x, *border)) for x, border in pairs]))
        return
    scores = [[model(path).score for path in paths] for paths in sets.values()]
    for folder, each in zip(sets, scores, strict=True):
        print(f"{folder}: flagged {share([score > 0.5 for score in each])}")
    if flags.forged:
        labels = np.repeat([True, False], [len(scores[0]), len(scores[1])])
        print(f"AUC {Ranking.of(np.concatenate(scores[:2]), labels).auc():.3f}")
        threshold = np.quantile(scores[1], 0.95, method="inverted_cdf")
        print("found at 5% false alarms:", share([score > float(threshold) for score in scores[0]]))


if __name__ == "__main__":
    main()
