"""Finds labelled items in folders, where only their names pair photos and videos with their masks."""

import importlib.util
import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from forensics_base.errors import BadFile, UsageError
from forensics_base.locations import PathLike
from input_pipeline.items import Item, LabelledImage
from input_pipeline.media.files import files_under, find_inputs, images_in
from input_pipeline.media.images import opened, read_photo
from input_pipeline.media.masks import read_mask_and_ignored
from input_pipeline.media.pixels import as_stored, upright
from input_pipeline.media.video import SUFFIXES

log = logging.getLogger("magjax")

_MARK = re.compile(r"[ _.-](gt|ground_?truth|(edge)?mask|map|label|labelids)$|^(gt|mask)[ _-]")
_SPARE = re.compile(r"_edgemask_.+$")  # Columbia has further masks, such as with the seam in blue.
# These freely licensed photos come with our dependencies. The demo tests on rocket.jpg and chelsea.png.
_SAMPLES = {
    "skimage/data": (
        "astronaut.png",
        "coffee.png",
        "ihc.png",
        "motorcycle_left.png",
        "hubble_deep_field.jpg",
    ),
    "sklearn/datasets/images": ("china.jpg", "flower.jpg"),
}

_Listed = tuple[list[Item], tuple[str, ...]]  # the items, and notes on the files that are not among them


class ByName:
    """Finds the file that belongs to an image: `x.png`, `x.jpg.png` or `x_gt.png` for `x.jpg`.

    A file in the same subfolder wins, and then the closer name. A tie is an error, never a guess.
    `kind` is what is looked for, such as "mask". `images` are folders that may be `folder` or lie in it.
    """

    def __init__(self, folder: PathLike, kind: str, images: Sequence[PathLike] = ()) -> None:
        self._folder = Path(folder)
        self._kind = kind
        self._shared = any(Path(each).resolve() == self._folder.resolve() for each in images)
        paths = _images_outside(folder, images)
        if self._shared:
            # In the images' own folder, only the name tells a tool's map from the true mask.
            paths = [
                path for path in companions(paths) if path.stem.lower().endswith("map") == (kind == "map")
            ]
        self._files: defaultdict[str, list[Path]] = defaultdict(list)
        for path in paths:
            for key in {path.stem.lower(), _MARK.sub("", path.stem.lower())}:
                self._files[key].append(path)

    def find(self, name: str, rivals: Sequence[str] = ()) -> Path:
        """Returns the file of the image `name`, or raises `BadFile`. `rivals` share the image's stem."""
        image = Path(name)
        ranked = defaultdict(list)
        for path in self._files.get(image.name.lower(), []) + self._files.get(image.stem.lower(), []):
            ranked[self._distance(path, image)].append(path)
        if not ranked:
            stem = f"{image.stem}_{self._kind}" if self._shared else image.stem
            raise BadFile(f"{name} has no {self._kind}: expected {self._folder / image.parent / stem}.png.")
        distance, best = min(ranked.items())
        if len(best) > 1:
            raise BadFile(f"{name} has several {self._kind}s: {' and '.join(map(str, best))}.")
        for rival in rivals:
            if rival != name and self._distance(best[0], Path(rival)) <= distance:
                raise BadFile(f"{name} has no {self._kind} of its own: {best[0]} may belong to {rival}.")
        return best[0]

    def _distance(self, path: Path, image: Path) -> tuple[bool, ...]:
        """Returns a sort key that is lower the better a file's place and name fit the image."""
        stem = path.stem.lower()
        elsewhere = path.relative_to(self._folder).parent != image.parent
        return elsewhere, _MARK.sub("", stem) != image.name.lower(), stem != image.stem.lower()


def by_stem(names: Sequence[str]) -> dict[str, list[str]]:
    """Returns, for each name, all the names that share its stem."""
    groups = defaultdict(list)
    for name in names:
        groups[Path(name).stem.lower()].append(name)
    return {name: groups[Path(name).stem.lower()] for name in names}


def with_masks(
    items: Sequence[Item], folder: PathLike, kind: str = "mask", images: Sequence[PathLike] = ()
) -> list[Item]:
    """Sets each item's mask to the file that `ByName` finds. An item without one gets a fault."""
    finder, rivals = ByName(folder, kind, images), by_stem([item.name for item in items])
    paired = []
    for item in items:
        try:
            paired.append(replace(item, mask=finder.find(item.name, rivals[item.name])))
        except BadFile as error:
            paired.append(replace(item, fault=str(error)))
    return paired


def companions(paths: Sequence[Path]) -> list[Path]:
    """Returns the files that are named as the mask or map of another one."""
    known = {name.lower() for path in paths for name in (path.stem, path.name)}
    owners = {path: _MARK.sub("", _SPARE.sub("", path.stem.lower())) for path in paths}
    return [path for path, owner in owners.items() if owner != path.stem.lower() and owner in known]


def list_splices(images: PathLike | None, masks: PathLike | None, authentic: PathLike | None) -> _Listed:
    """Lists spliced images with their masks, and authentic images.

    Given alone, `images` may be a folder that holds `images/`, `masks/` and perhaps `authentic/`.
    """
    if images and not masks and Path(images, "images").is_dir() and Path(images, "masks").is_dir():
        if not authentic and Path(images, "authentic").is_dir():
            authentic = Path(images, "authentic")
        images, masks = Path(images, "images"), Path(images, "masks")
    if not (images and masks):
        raise UsageError(
            "data.images and data.masks go together: give both, or a folder with images/ and masks/."
        )
    if authentic and Path(authentic).resolve() == Path(images).resolve():
        raise UsageError(
            f"{images} is given as both spliced and authentic. Part them, or list them in a manifest."
        )

    others = [authentic] if authentic else []
    photos = _photos(images, [masks, *others], warn=Path(images).resolve() != Path(masks).resolve())
    items = with_masks([replace(item, forged=True) for item in photos], masks, images=[images, *others])
    if all(item.fault for item in items):
        example = f" {items[0].fault}" if items else ""
        raise UsageError(f"No image in {images} has a mask in {masks}.{example}")
    if authentic:
        items += _photos(authentic, [images, masks])
    return items, find_inputs([images, *others]).notes()


def list_videos(folder: PathLike) -> _Listed:
    """Lists the videos or photos in `real/` and `fake/`. `masks/` may hold a mask named like each fake."""
    root = Path(folder)
    masks = {
        path.relative_to(root / "masks").with_suffix(""): path
        for path in files_under(root / "masks", SUFFIXES)
    }
    reals = images_in(root / "real", SUFFIXES)
    fakes = images_in(root / "fake", SUFFIXES)
    # Each folder is searched for masks separately, because the original of the fake `x` may be named `x_gt`.
    misplaced = {*companions(reals), *companions(fakes)}

    items = [Item(path, name=path.relative_to(root).as_posix()) for path in reals]
    for path in fakes:
        place = path.relative_to(root / "fake").with_suffix("")
        mask = masks.get(place, masks.get(Path(f"{place}_mask")))
        items.append(Item(path, True, mask, name=path.relative_to(root).as_posix()))
    items = [item for item in items if item.path not in misplaced]
    if masks and (bare := [item.path for item in items if item.forged and not item.mask]):
        log.warning("Fakes without a mask: %d, such as %s.", len(bare), bare[0])

    inputs = find_inputs([root], SUFFIXES)
    known = {*reals, *fakes}
    strays = {path for path in map(Path, inputs.files) if root / "masks" not in path.parents} - known
    left_out = {"as masks, by their names": misplaced, "for lying outside real/ and fake/": strays}
    notes = [
        f"Left out {why}: {len(paths)}, such as {min(paths)}." for why, paths in left_out.items() if paths
    ]
    return items, (*notes, *inputs.notes())


def list_real(folders: Sequence[PathLike], media: str) -> list[Item]:
    """Lists every file in the folders as authentic. If `media` is "video", photos are listed too."""
    items = []
    for folder in folders:
        paths = images_in(folder, SUFFIXES) if media == "video" else images_in(folder)
        items += [Item(path, name=path.relative_to(folder).as_posix()) for path in paths]
    return items


def list_samples() -> list[Item]:
    """Lists the built-in sample photos, with which a config trains without any download."""
    return [
        Item(sample_photo(folder, name), name=name) for folder, names in _SAMPLES.items() for name in names
    ]


def sample_photo(folder: str, name: str) -> Path:
    """Returns the path of a photo in an installed package. `folder` starts with the package's name."""
    package, _, inside = folder.partition("/")
    spec = importlib.util.find_spec(package)
    assert spec and spec.origin
    return Path(spec.origin).parent / inside / name


def load_image(item: Item, mask_rule: str = "", manifest: PathLike | None = None) -> LabelledImage:
    """Reads a photo, and its mask as drawn on the upright photo. Raises `BadFile`."""
    photo = read_photo(item.path)
    image = LabelledImage.of(item.name, photo)
    if item.mask is None:
        return image
    mask, ignored = read_mask_and_ignored(item.mask, mask_rule)
    height, width = upright(photo.pixels[..., 0], photo.orientation).shape
    if mask.shape != (height, width):
        raise BadFile(f"{item.mask} is {mask.shape[1]}×{mask.shape[0]}, but {item.path} is {width}×{height}.")
    if not item.forged:  # Only a manifest gives an authentic photo a mask.
        if mask.any():
            where = f"{manifest}, line {item.line}"
            raise BadFile(f"{where}: {item.name} is labelled real, but {item.mask} marks a splice.")
        return image
    ignored = None if ignored is None else as_stored(ignored, photo.orientation)
    return replace(image, mask=as_stored(mask, photo.orientation), ignored=ignored)


def _photos(folder: PathLike, others: Sequence[PathLike], warn: bool = True) -> list[Item]:
    """Lists a folder's photos as authentic, without the masks that lie among them."""
    paths = _images_outside(folder, others)
    masks = set(companions(paths))
    masks.update(path for path in paths if path not in masks and _is_stray_mask(path))
    if masks and warn:
        message = "Taken for masks or maps by their names, and not for photos: %d, such as %s."
        log.warning(message, len(masks), min(masks))
    return [Item(path, name=path.relative_to(folder).as_posix()) for path in paths if path not in masks]


def _images_outside(folder: PathLike, others: Sequence[PathLike]) -> list[Path]:
    """Returns a folder's images, without those of the other folders that lie within it."""
    resolved = [Path(other).resolve() for other in others]
    inner = [other for other in resolved if Path(folder).resolve() in other.parents]
    return [
        path for path in images_in(folder) if not any(path.resolve().is_relative_to(each) for each in inner)
    ]


def _is_stray_mask(path: Path) -> bool:
    """Tells a mask whose image is missing from a photo such as `gas_mask.jpg`, which has more colours."""
    if not _MARK.search(path.stem.lower()):
        return False
    try:
        with opened(path) as image:
            return image.convert("RGB").getcolors(256) is not None
    except BadFile:  # The fault is reported when the file is loaded.
        return False
