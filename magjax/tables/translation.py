"""The table `translation`: the supplement's Table 2, with a second figure for whether the scene survives."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import jax
import numpy as np
from sklearn.linear_model import RidgeClassifier

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from forensics_base.progress import progress
from forensics_core.backbones.dinov2 import PATCH, Dinov2, pretrained_dinov2
from forensics_core.fast_cpu import ops_for_device
from forensics_core.intervals import Statistic, mean
from forensics_core.layers import from_uint8
from forensics_core.models import SavedModel
from forensics_core.reports.out_folder import write_picture
from forensics_core.reproducing import Recipe, Result, Row, Settings, Setup, Table
from forensics_core.summary import Layout
from input_pipeline.folders import list_real, with_masks
from input_pipeline.items import Item
from input_pipeline.media.images import read_upright
from input_pipeline.media.masks import read_indices
from input_pipeline.media.pixels import resize
from input_pipeline.splices.cutouts import sample_photos
from magjax.kernel_distance import load_features, pseudo_values
from magjax.tables.splices import FEW_STEPS, TINY_MAG, link_files
from magjax.translation import Translator

_SIDES = {"smoke": 32, "cpu": 96, "paper": 256}  # Every row's pictures are measured at this side.
_PATCHES = 16  # A picture has this many along each side.
_PROBE_PHOTOS, _SHOWN = 100, 8
_INCEPTION = "timm/inception_v3.tv_in1k"
_SMALL = {"threads": 1, "data.size": 96, "discriminator.width": 16, "optimiser.learning_rate": 5e-4}
_SMALL |= {"generator.width": 12, "generator.blocks": 2}
# A stronger critic lowers KID further, but paints the old photos' façades onto roads.
_SMALL_MAG = {"num_steps": 3000, "loss.structure": 6.0, "loss.fool_image_critic": 0.5, "loss.semantic": 5.0}
_TINY = FEW_STEPS | {"generator.width": 2, "generator.blocks": 1, "discriminator.width": 2}
Describe = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # It describes a picture and its patches.


def greyscale(pixels: np.ndarray) -> np.ndarray:
    """Returns a photo in grey. A translator has to beat this filter."""
    return np.dstack([cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)] * 3)


def _mag_row(settings: Settings, trains_on: str, **fields: Any) -> Row:
    recipes = {
        "smoke": Recipe("modern_to_retro", {**TINY_MAG, **settings}),
        "cpu": Recipe("modern_to_retro_small", {**_SMALL_MAG, **settings}, 5),
        "paper": Recipe("modern_to_retro", {"loss.on_retouched": 0.0, **settings}, 300),
    }
    return Row(recipes, trains_on=trains_on, **fields)


def _baseline_row(config: str, kid: float, cpu: Settings, smoke: Settings) -> Row:
    recipes = {
        "smoke": Recipe(config, {**_TINY, **smoke}),
        "cpu": Recipe(config, {**_SMALL, **cpu}, 10),
        "paper": Recipe(config, minutes=200),
    }
    return Row(recipes, published={"kid": kid})


_ROWS = {
    "mag": _mag_row(
        {}, "class_maps", published={"kid": 7.23}, departure="The weights of its terms are ours."
    ),
    "mag_no_semantic": _mag_row({"loss.semantic": 0.0, "data.max_classes": 0}, "training"),
    "cyclegan": _baseline_row("cyclegan", 17.92, {"num_steps": 1400}, {}),
    "unit": _baseline_row(
        "unit",
        12.16,
        {"num_steps": 800, "generator.same_start": True, "loss.fool": 0.05},
        {"discriminator.scales": 1},
    ),
    "aggan": _baseline_row("aggan", 18.45, {"num_steps": 1400, "attention.epochs": 5}, {}),
    "greyscale": Row(model=greyscale),
    "untouched": Row(model=np.asarray),
}


def _set_up(data: Mapping[str, Path], scale: str, folder: Path, data_dir: PathLike | None) -> Setup:
    if not {"modern", "retro"} <= data.keys():
        raise UsageError("This table needs two folders of photographs: --data modern=DIR retro=DIR.")
    modern, retro = (list_real([data[name]], "image") for name in ("modern", "retro"))
    if "class_maps" in data:
        modern = with_masks(modern, data["class_maps"], "class map", [data["modern"]])
    (modern, held_modern), (retro, held_retro) = _hold_out(modern, "modern"), _hold_out(retro, "retro")
    for name, items in ("modern", modern), ("retro", retro):
        link_files([item.path for item in items], folder / name)
    training: dict[str, Any] = {f"data.{name}": folder / name for name in ("modern", "retro")}
    training |= {"data.data_dir": data_dir or ""}
    settings = {"training": training}
    if "class_maps" in data:
        link_files([item.mask for item in modern], folder / "class_maps")
        settings["class_maps"] = training | {"data.class_maps": folder / "class_maps"}

    departures = ["The paper's photos were never released, and nobody has rated the pictures."]
    if "inception" not in data:
        features = "colours" if scale == "smoke" else f"the features of {_INCEPTION}"
        departures.append(f"KID is of {features}, and not of the 2015 Inception-v3.")
    if (fewest := min(len(held_modern), len(held_retro))) < 1000:
        departures.append(f"KID is of only {fewest} photos on one side, where published values take 1,000.")
    describe = _colours if scale == "smoke" else _networks(data.get("inception", _INCEPTION))
    judge = _Judge(modern, held_modern, held_retro, _SIDES[scale], describe)
    return Setup(settings, {"held out": judge.score}, departures, judge.pictures)


def _hold_out(items: Sequence[Item], name: str) -> tuple[list[Item], list[Item]]:
    """Returns the photos to train on, and a held-out third: three stretches of neighbours by name.

    Neighbours in a series show the same street, and a single stretch could be a collection of its own.
    """
    if faults := [item.fault for item in items if item.fault]:
        raise UsageError(f"{len(faults)} of the {name} photos cannot be used. {faults[0]}")
    if len(items) < 9:
        raise UsageError(f"KID needs at least 9 {name} photos, of which a third is held out.")
    kept, held = list[Item](), list[Item]()
    for number, item in enumerate(items):
        (held if 9 * number // len(items) % 3 == 2 else kept).append(item)
    return kept, held


def _middle(picture: np.ndarray) -> np.ndarray:
    """Returns the middle square, since a photo's shape could give its age away."""
    side = min(picture.shape[:2])
    top, left = ((length - side) // 2 for length in picture.shape[:2])
    return picture[top : top + side, left : left + side]


def _colours(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    patches = resize(pixels, _PATCHES, _PATCHES).reshape(-1, 3) / 255
    return patches.mean(0), patches


def _networks(inception: PathLike) -> Describe:
    """Inception-v3 describes the picture, and DINOv2 its patches."""
    backbone, forward = jax.device_put(pretrained_dinov2()), jax.jit(Dinov2(ops=ops_for_device()).apply)
    whole = load_features(inception).of

    def describe(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        images = from_uint8(jax.device_put(resize(pixels, PATCH * _PATCHES, PATCH * _PATCHES)[None]))
        tokens = np.asarray(forward({"backbone": backbone}, images)[0][0])
        return np.asarray(whole(pixels)[0]), tokens[1:]

    return describe


class _Judge:
    """Measures translations of the held-out modern photos against the held-out retro ones."""

    def __init__(
        self,
        known: Sequence[Item],
        modern: Sequence[Item],
        retro: Sequence[Item],
        side: int,
        describe: Describe,
    ) -> None:
        self._known, self._modern, self._retro = known, modern, retro
        self._side, self._describe = side, describe

    def score(self, model: Any) -> list[Result]:
        """Returns each photo's part in KID×100, and the share of its patches that keep their class."""
        translate, rows, features = self._translator(model), list[Result](), []
        for item in progress(self._modern, len(self._modern), "Translating"):
            whole, patches = self._describe(translate(item))
            features.append(whole)
            rows.append({"path": f"modern/{item.name}", "error": None, "modern": True})
            if item.mask:
                rows[-1]["scene_kept"] = float(self._probe.score(patches, self._classes(item)))
        rows += [{"path": f"retro/{item.name}", "error": None, "modern": False} for item in self._retro]
        parts = np.concatenate(pseudo_values(np.array(features, float), self._retro_features))
        return [row | {"kid": 100 * part} for row, part in zip(rows, parts.tolist(), strict=True)]

    def pictures(self, models: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """Returns a strip of each row's translations, and one of real retro photos."""
        strips = {name: (self._translator(model), self._modern) for name, model in models.items()}
        strips["Real retro photos"] = self._translator(np.asarray), self._retro
        return {
            name: np.hstack([make(item) for item in items[:: max(len(items) // _SHOWN, 1)][:_SHOWN]])
            for name, (make, items) in strips.items()
        }

    def _translator(self, model: Any) -> Callable[[Item], np.ndarray]:
        function = model if callable(model) else Translator(SavedModel.read(model, ["translation"]))
        return lambda item: resize(function(_middle(read_upright(item.path))), self._side, self._side)

    def _classes(self, item: Any) -> np.ndarray:
        classes = _middle(read_indices(item.mask)).astype(np.uint8)
        return cv2.resize(classes, (_PATCHES, _PATCHES), interpolation=cv2.INTER_NEAREST_EXACT).ravel()

    @functools.cached_property
    def _retro_features(self) -> np.ndarray:
        read = self._translator(np.asarray)
        return np.array([self._describe(read(item))[0] for item in self._retro], float)

    @functools.cached_property
    def _probe(self) -> RidgeClassifier:
        """The linear probe that names a patch's class. It is fitted on colour and grey photos."""
        items = self._known[:: max(len(self._known) // _PROBE_PHOTOS, 1)]
        readers = self._translator(np.asarray), self._translator(greyscale)
        patches = [self._describe(readers[number % 2](item))[1] for number, item in enumerate(items)]
        return RidgeClassifier(100).fit(np.vstack(patches), np.concatenate([*map(self._classes, items)]))


def _sum_of_means(weights: np.ndarray, values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Returns KID×100, which is the mean of the modern photos' parts plus that of the retro ones'.

    An interval adds an imagined file with a huge value, which counts here as the most extreme real one.
    """
    total = np.zeros(len(weights))
    for side in labels > 0, labels == 0:
        own = values[side]
        real = own[abs(own) < 1e20]
        # An imagined file of the low side comes with the opposite sign, as a low score is good there.
        own = np.where(abs(own) < 1e20, own, own * np.sign(labels[side] - 0.5)).clip(real.min(), real.max())
        total += weights[:, side] @ own / weights[:, side].sum(1)
    return total


def _statistics(rows: Sequence[Result]) -> dict[str, Statistic]:
    parts = np.array([(file, row["kid"], row["modern"]) for file, row in enumerate(rows)], float)
    kept = {file: row["scene_kept"] for file, row in enumerate(rows) if "scene_kept" in row}
    return {"kid": Statistic(_sum_of_means, parts), "scene_kept": Statistic.of_values(mean, kept)}


def _counts(rows: Sequence[Result]) -> Result:
    modern = sum(row["modern"] for row in rows)
    return {"modern": modern, "retro": len(rows) - modern}


def _made_up(folder: Path) -> dict[str, Path]:
    photos = [photo.pixels() for photo in sample_photos()]
    for number in range(9):
        pixels = resize(photos[number % len(photos)][number:], 48, 48)
        write_picture(folder, f"modern/{number}.png", pixels)
        write_picture(folder, f"class_maps/{number}.png", pixels[..., 1] // 128)
        write_picture(folder, f"retro/{number}.png", greyscale(pixels[::-1].copy()))
    return {name: folder / name for name in ("modern", "class_maps", "retro")}


_TITLES = {"kid": "KID×100", "scene_kept": "scene kept"}
TRANSLATION = Table(
    "Translation from modern to retro",
    _ROWS,
    {
        "modern": "photos of modern streets",
        "class_maps": "their class maps, for MAG's semantic loss and the figure of the scene",
        "retro": "old photographs",
        "inception": "the 2015 Inception-v3 as safetensors, whose KID is the published kind",
    },
    _made_up,
    _set_up,
    Layout(
        {"Distance from real retro photos, and the share of patches that keep their class": _TITLES},
        headline=tuple(_TITLES),
        decisive={"kid": "KID×100", "scene_kept": "the share of the scene that is kept"},
        counts=("modern", "retro"),
        floors=("greyscale", "untouched"),
        rows_file="images.csv",
        distances=("kid",),
    ),
    _statistics,
    _counts,
    published_on="the paper's set",
)
