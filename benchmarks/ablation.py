"""python -m benchmarks.ablation PHOTOS OTHER_PHOTOS CASIA1 OUT [--object_masks=DIR]

The MAG paper's claim: an annotator that is trained on rough splices finds realistic ones better if it has
trained against a retoucher. Each annotator is trained with and without one, on the same batches, and measured
on realistic composites of OTHER_PHOTOS and on CASIA v1. The same command goes on where it stopped.
"""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import magjax
from forensics_base.locations import write_json
from forensics_core import process
from forensics_core.intervals import Statistic, difference, mean
from forensics_core.metrics import Ranking
from forensics_core.migrations import read_versioned
from input_pipeline.items import LabelledImage
from input_pipeline.sources import Source, open_source
from input_pipeline.splices.composites import Composer
from input_pipeline.splices.cutouts import find_photos

_COMPOSITES, _SIZE = 120, (288, 192)
_BOTH = {
    "data.blending": "rough",
    "data.max_classes": 0,
    "data.untouched_share": 0.0,
    "data.turned_share": 0.0,
    "data.edge_width": 4,
    "data.validation_examples": 16,
    "loss.image": 0.0,
    "loss.on_authentic": 0.0,
    "loss.fool_annotation_critic": 0.0,
    "optimiser.learning_rate": 1.5e-3,
    "optimiser.warmup_steps": 20,
    "optimiser.decay_from": 0.5,
    "optimiser.average_decay": 0.0,
    "inference.mirror": False,
}
_ANNOTATORS: dict[str, tuple[str, dict[str, Any]]] = {
    "dinov2": ("mag_dino", {"num_steps": 200, "data.size": 112, "inference.sides": (168,)}),
    "unet": ("mag_small", {"num_steps": 600, "data.size": 96, "inference.sides": (160,)}),
}
_ARMS: dict[str, dict[str, Any]] = {
    "with": {
        "retoucher.enabled": True,
        "retoucher.guided": True,
        "retoucher.widths": (8, 16, 16),
        "loss.on_spliced": 0.0,
        "loss.hiding": "cross_entropy",
        "loss.fool_annotator": 1.0,
        "loss.reconstruction": 0.3,
        "loss.fool_image_critic": 0.0,
    },
    "without": {"retoucher.enabled": False, "loss.on_spliced": 1.0},
}


def realistic_composites(photos: str) -> list[LabelledImage]:
    composer = Composer(find_photos([photos]), blending="realistic")
    hosts = np.linspace(0, len(composer.sources) - 1, _COMPOSITES).astype(int)
    made = (composer.make(host, _SIZE, np.random.default_rng(seed)) for seed, host in enumerate(hosts))
    return [each for each in made if each.mask is not None and each.mask.any()]


def precisions(workdir: Path, sets: Mapping[str, Sequence[LabelledImage]]) -> dict[str, Any]:
    """Returns each image's AP, by set."""
    if not (record := workdir / "precisions.json").exists():
        model, found = magjax.load_model(workdir), {}
        for name, images in sets.items():
            rankings = (Ranking.of(model(each.pixels).map, np.asarray(each.mask)) for each in images)
            found[name] = [ranking.average_precision() for ranking in rankings]
        write_json(record, {"version": 1, **found})
    return read_versioned(record, 1)


def cells(with_one: np.ndarray, without: np.ndarray) -> list[str]:
    """Formats two (seeds, images) arrays of AP as table cells. The interval is over the images."""
    gap = difference(
        *(Statistic.of_values(mean, dict(enumerate(aps.mean(0)))) for aps in (with_one, without))
    )
    if gap is None or gap["interval"] is None:
        raise SystemExit("A test set has too few images for an interval.")
    assert gap
    return [
        f"{without.mean():.3f}",
        f"{with_one.mean():.3f}",
        "{:+.3f} ({:+.3f} to {:+.3f})".format(gap["difference"], *gap["interval"]),
        ", ".join(f"{value:+.3f}" for value in (with_one - without).mean(1)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    for name in "photos", "other_photos", "casia1":
        parser.add_argument(name)
    parser.add_argument("out", type=Path)
    parser.add_argument("--object_masks", default=())
    parser.add_argument("--annotators", nargs="+", choices=list(_ANNOTATORS), default=list(_ANNOTATORS))
    parser.add_argument("--seeds", type=int, default=3)
    flags = parser.parse_args()
    process.keep_freed_memory()
    process.cache_compilations()
    images = open_source(Source("dataset", flags.casia1, dataset="casia1"))
    forgeries = (images.load(item) for item in images.usable if item.forged)
    casia = [image for image in forgeries if image.mask is not None]
    sets = {"realistic composites": realistic_composites(flags.other_photos), "CASIA v1": casia}
    data = {"data.photos": flags.photos, "data.object_masks": flags.object_masks}
    print(
        "| annotator | set | AP without | with | gain (95% interval) | by seed |",
        "| --- " * 6 + "|",
        sep="\n",
    )
    for annotator in flags.annotators:
        recipe, own = _ANNOTATORS[annotator]
        found: dict[str, list[Any]] = {arm: [] for arm in _ARMS}
        for seed in range(flags.seeds):
            for arm, settings in _ARMS.items():
                workdir = flags.out / f"{annotator}_{arm}_{seed}"
                magjax.train(
                    magjax.load_config(recipe, _BOTH | own | settings | data | {"seed": seed}), workdir
                )
                found[arm].append(precisions(workdir, sets))
        for name in sets:
            arms = (np.array([run[name] for run in runs]) for runs in found.values())
            print("|", " | ".join([annotator, name, *cells(*arms)]), "|", flush=True)


if __name__ == "__main__":
    main()
