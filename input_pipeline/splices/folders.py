"""A folder of images and a folder of masks, paired by name."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from forensics_base.errors import BadFile, UsageError
from forensics_base.locations import PathLike
from input_pipeline.media.files import find_inputs, images_in
from input_pipeline.media.images import as_stored, opened, read_photo
from input_pipeline.media.masks import check_rule, read_mask_and_ignored
from input_pipeline.splices.labelled import Labelled, LabelledSet, Lazy

_MARK = re.compile(r"[ _.-](gt|ground_?truth|(edge)?mask|map|label|labelids)$|^(gt|mask)[ _-]")
_SPARE = re.compile(r"_edgemask_.+$")  # Columbia's other masks, such as those with the seam in blue


class ByName:
    """Finds the file that belongs to an image: `x.png`, `x.jpg.png` or `x_gt.png` for `x.jpg`.

    One in the same subfolder wins, then the closer name. A tie is an error and never a guess.
    """

    def __init__(self, folder: PathLike, kind: str, images: Sequence[PathLike] = ()) -> None:
        """`images` are folders that may be this one, or lie within it. No image is its own mask."""
        self._folder, self._kind = Path(folder), kind
        self._files: defaultdict[str, list[Path]] = defaultdict(list)
        paths = _images_outside(folder, images)
        self._shared = any(Path(each).resolve() == self._folder.resolve() for each in images)
        if self._shared:
            # Side by side, only the name tells a tool's map from the true mask.
            paths = [p for p in companions(paths) if p.stem.lower().endswith("map") == (kind == "map")]
        for path in paths:
            for key in {path.stem.lower(), _MARK.sub("", path.stem.lower())}:
                self._files[key].append(path)

    def find(self, name: str, rivals: Sequence[str] = ()) -> Path:
        """`name` is the image's place in its folder; `rivals` are all images that share its stem."""
        image = Path(name)
        ranked = defaultdict(list)
        for path in self._files.get(image.name.lower(), []) + self._files.get(image.stem.lower(), []):
            ranked[self._distance(path, image)].append(path)
        if not ranked:
            expected = image.with_name(image.stem + f"_{self._kind}" * self._shared + ".png")
            raise BadFile(f"{name} has no {self._kind}: expected {self._folder / expected}.")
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
        return elsewhere, _MARK.sub("", stem) != image.name.lower(), stem != image.stem.lower()


def _images_outside(folder: PathLike, others: Sequence[PathLike]) -> list[Path]:
    inner = [
        other
        for other in (Path(each).resolve() for each in others)
        if Path(folder).resolve() in other.parents
    ]
    return [
        path for path in images_in(folder) if not any(path.resolve().is_relative_to(each) for each in inner)
    ]


def companions(paths: Sequence[Path]) -> list[Path]:
    """The files that are named as the mask or map of another one."""
    known = {name.lower() for path in paths for name in (path.stem, path.name)}
    owners = {path: _MARK.sub("", _SPARE.sub("", path.stem.lower())) for path in paths}
    return [path for path, owner in owners.items() if owner != path.stem.lower() and owner in known]


def _is_stray_mask(path: Path) -> bool:
    """With no image of that name beside it, `gas_mask.jpg` may be a photo. A photo has more colours."""
    if not _MARK.search(path.stem.lower()):
        return False
    try:
        with opened(path) as image:
            return image.convert("RGB").getcolors(256) is not None
    except BadFile:  # it is named when its turn comes
        return False


def _photos(folder: PathLike, others: Sequence[PathLike], tell: bool = True) -> dict[str, Path]:
    """By their places in the folder, without the masks among them."""
    paths = _images_outside(folder, others)
    masks = set(companions(paths))
    masks.update(path for path in paths if path not in masks and _is_stray_mask(path))
    if masks and tell:
        logging.getLogger("magjax").warning(
            "Taken for masks or maps by their names, and not for photos: %d, such as %s.",
            len(masks),
            min(masks),
        )
    return {path.relative_to(folder).as_posix(): path for path in paths if path not in masks}


def by_stem(names: Sequence[str]) -> dict[str, list[str]]:
    """Each name with all that share its stem."""
    groups = defaultdict(list)
    for name in names:
        groups[Path(name).stem.lower()].append(name)
    return {name: groups[Path(name).stem.lower()] for name in names}


def open_folders(
    images: PathLike, masks: PathLike, authentic: PathLike | None = None, mask_rule: str = ""
) -> LabelledSet:
    """Loading an item raises `BadFile` if a file is damaged, or the mask is unclear or has another size."""
    check_rule(mask_rule)
    if authentic and Path(authentic).resolve() == Path(images).resolve():
        raise UsageError(
            f"{images} is given as both spliced and authentic. Part them, or list them in a manifest."
        )
    others = [authentic] if authentic else []
    photos = _photos(images, [masks, *others], tell=Path(images).resolve() != Path(masks).resolve())
    finder, rivals = ByName(masks, "mask", [images, *others]), by_stem(list(photos))
    pairs, skipped = [], {}
    for name, path in photos.items():
        try:
            pairs.append((name, path, finder.find(name, rivals[name]), mask_rule))
        except BadFile as error:
            skipped[name] = str(error)
    if not pairs:
        raise UsageError(
            f"No image in {images} has a mask in {masks}. {next(iter(skipped.values()), '')}".strip()
        )
    found = _photos(authentic, [images, masks]) if authentic else {}
    return LabelledSet(
        Lazy(pairs, lambda pair: load_labelled(*pair)),
        Lazy(list(found.items()), lambda photo: load_labelled(*photo)),
        skipped=tuple(skipped.values()),
        names=[*(name for name, *_ in pairs), *found],
        skipped_names=list(skipped),
        notes=find_inputs([images, *others]).notes(),
    )


def load_labelled(name: str, image: Path, mask_file: Path | None = None, mask_rule: str = "") -> Labelled:
    """The mask is read as drawn on the upright photo. Raises `BadFile`."""
    photo = read_photo(image)
    read = Labelled(
        name, photo.pixels, orientation=photo.orientation, transparent=photo.transparent, note=photo.note
    )
    if mask_file is None:
        return read
    drawn, ignored = read_mask_and_ignored(mask_file, mask_rule)
    mask = as_stored(drawn, photo.orientation)
    if mask.shape != photo.pixels.shape[:2]:
        height, width = photo.pixels.shape[:2][:: -1 if photo.orientation in (5, 6, 7, 8) else 1]
        raise BadFile(f"{mask_file} is {drawn.shape[1]}×{drawn.shape[0]}, but {image} is {width}×{height}.")
    ignored = None if ignored is None else as_stored(ignored, photo.orientation)
    return replace(read, mask=mask, ignored=ignored)
