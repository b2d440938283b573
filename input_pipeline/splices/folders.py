"""A folder of images and a folder of masks, paired by name."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from input_pipeline.errors import BadFile, UsageError
from input_pipeline.media.files import PathLike, images_in
from input_pipeline.media.images import as_stored, read_photo
from input_pipeline.media.masks import read_mask
from input_pipeline.splices.labelled import Labelled, LabelledSet, Lazy

_ENDING = re.compile(r"[_.-](gt|mask|map|label|labelids)$")


class ByName:
    """Finds the file that belongs to an image: `x.png`, `x.jpg.png` or `x_gt.png` for `x.jpg`.

    One in the same subfolder wins, then the closer name. A tie is an error and never a guess.
    """

    def __init__(self, folder: PathLike, kind: str, images: Sequence[PathLike] = ()) -> None:
        """`images` are folders that may lie within this one. No image is its own mask."""
        self._folder, self._kind = Path(folder), kind
        self._files: defaultdict[str, list[Path]] = defaultdict(list)
        for path in _images_outside(folder, images):
            for key in {path.stem.lower(), _ENDING.sub("", path.stem.lower())}:
                self._files[key].append(path)

    def find(self, name: str, rivals: Sequence[str] = ()) -> Path:
        """`name` is the image's place in its folder; `rivals` are all images that share its stem."""
        image = Path(name)
        ranked = defaultdict(list)
        for path in self._files.get(image.name.lower(), []) + self._files.get(image.stem.lower(), []):
            ranked[self._distance(path, image)].append(path)
        if not ranked:
            raise BadFile(f"{name} has no {self._kind}: expected {self._folder / image.with_suffix('.png')}.")
        distance, best = min(ranked.items())
        if len(best) > 1:
            raise BadFile(f"{name} has several {self._kind}s: {' and '.join(map(str, best))}.")
        for rival in rivals:
            if rival != name and self._distance(best[0], Path(rival)) <= distance:
                raise BadFile(f"{name} has no {self._kind} of its own: {best[0]} may belong to {rival}.")
        return best[0]

    def _distance(self, path: Path, image: Path) -> tuple[bool, ...]:
        stem = path.stem.lower()
        elsewhere = path.relative_to(self._folder).parent != image.parent
        return elsewhere, _ENDING.sub("", stem) != image.name.lower(), stem != image.stem.lower()


def _images_outside(folder: PathLike, others: Sequence[PathLike]) -> list[Path]:
    inner = [
        other
        for other in (Path(each).resolve() for each in others)
        if Path(folder).resolve() in other.parents
    ]
    return [
        path for path in images_in(folder) if not any(path.resolve().is_relative_to(each) for each in inner)
    ]


def by_stem(names: Sequence[str]) -> dict[str, list[str]]:
    """Each name with all that share its stem."""
    groups = defaultdict(list)
    for name in names:
        groups[Path(name).stem.lower()].append(name)
    return {name: groups[Path(name).stem.lower()] for name in names}


def open_folders(images: PathLike, masks: PathLike, authentic: PathLike | None = None) -> LabelledSet:
    """Loading an item raises `BadFile` if a file is damaged or the mask has another size."""
    if Path(images).resolve() == Path(masks).resolve():
        raise UsageError(f"Images and masks must be in different folders; both are {images}.")
    others = [authentic] if authentic else []
    paths = _images_outside(images, [masks, *others])
    names = [path.relative_to(images).as_posix() for path in paths]
    finder, rivals = ByName(masks, "mask", [images, *others]), by_stem(names)
    pairs, skipped = [], {}
    for path, name in zip(paths, names, strict=True):
        try:
            pairs.append((name, path, finder.find(name, rivals[name])))
        except BadFile as error:
            skipped[name] = str(error)
    if not pairs:
        raise UsageError(
            f"No image in {images} has a mask in {masks}. {next(iter(skipped.values()), '')}".strip()
        )
    found = (
        [(p.relative_to(authentic).as_posix(), p, None) for p in images_in(authentic)] if authentic else []
    )
    kept = [name for name, *_ in (*pairs, *found)]
    return LabelledSet(
        Lazy(pairs, _load), Lazy(found, _load), (), tuple(skipped.values()), kept, list(skipped)
    )


def _load(key: tuple[str, Path, Path | None]) -> Labelled:
    name, image, mask_file = key
    photo = read_photo(image)
    if mask_file is None:
        return Labelled(name, photo.pixels, orientation=photo.orientation)
    drawn = read_mask(mask_file)
    mask = as_stored(drawn, photo.orientation)
    if mask.shape != photo.pixels.shape[:2]:
        height, width = photo.pixels.shape[:2][:: -1 if photo.orientation in (5, 6, 7, 8) else 1]
        raise BadFile(f"{mask_file} is {drawn.shape[1]}×{drawn.shape[0]}, but {image} is {width}×{height}.")
    return Labelled(name, photo.pixels, mask, orientation=photo.orientation)
