"""The data sets that the papers never released, for which users bring folders of their own.

Q-Net trains on a tree of `<generator>/<iteration>/<sample>.jpg`, and the translation task on two folders of
unpaired photos.
"""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import tensorflow_datasets as tfds

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from input_pipeline.datasets import OTHERS, StreetLabels
from input_pipeline.datasets.builder import Builder, Examples
from input_pipeline.datasets.fantastic_reality import FantasticReality
from input_pipeline.datasets.listing import Listing
from input_pipeline.datasets.records import ImageBuilder
from input_pipeline.datasets.video_sets import Ffiw
from input_pipeline.faces.generated import open_tree, split
from input_pipeline.folders import list_real, with_masks
from input_pipeline.items import Item
from input_pipeline.media.files import images_in
from input_pipeline.media.images import upright_size
from input_pipeline.media.masks import read_indices
from input_pipeline.splices.cutouts import commonest_categories, find_photos


@OTHERS.register("generated_faces")
class GeneratedFaces(Builder):
    """Faces sampled from generators as they train, labelled by their progress."""

    TITLE = "generated faces"
    HOMEPAGE = Ffiw.HOMEPAGE
    CITATION = Ffiw.CITATION
    SUPERVISED_KEYS = ("image", "label")
    ITEM = "image"
    FOR_RECORDS = ("samples",)
    REAL_OR_FAKE = False

    def features(self) -> dict[str, Any]:
        return {
            "image": tfds.features.Image(),
            "generator": tfds.features.ClassLabel(),
            "iteration": np.int64,
            "label": np.float32,
        }

    def list_items(self, root: Path) -> Listing:
        faces = open_tree(root)
        if len(faces.generators) < 2:
            raise UsageError(f"{root} has one generator, {faces.generators[0]}. The domain head needs two.")
        self.samples = {root / sample.name: sample for sample in faces.samples}
        splits = {
            name: [Item(root / each.name) for each in part.samples] for name, part in split(faces).items()
        }
        return Listing(root, splits, class_names=faces.generators)

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Examples]:
        self.info.features["generator"].names = list(self.listing.class_names)
        return super()._split_generators(dl_manager)

    def make_record(self, item: Item) -> dict[str, Any]:
        upright_size(item.path)  # It raises `BadFile` if the image is damaged.
        sample = self.samples[item.path]
        labels = {"generator": sample.generator, "iteration": sample.iteration, "label": sample.label}
        return {"image": item.path.read_bytes(), **labels}


@OTHERS.register("modern_to_retro")
class ModernToRetro(ImageBuilder):
    """Unpaired modern and old photographs; the modern ones may have class maps."""

    TITLE = "modern and retro photos"
    HOMEPAGE = FantasticReality.HOMEPAGE
    CITATION = FantasticReality.CITATION
    MARKERS = ("modern/*",)
    MANUAL_DOWNLOAD_INSTRUCTIONS = """The download should look like this:
      modern/*.jpg
      retro/*.jpg
    Class maps are optional, as modern_labels/*.png."""
    SPLITS = ("modern", "retro")
    SUPERVISED_KEYS = ("image", "classes")
    ITEM = "photo"
    FOR_RECORDS = ("labels", "annotated", "listing")
    NEEDS_FORGERIES = False

    def list_items(self, root: Path) -> Listing:
        maps = root / "modern_labels"
        return self.list_folders(root / "modern", root / "retro", StreetLabels(maps if maps.is_dir() else ""))

    def list_folders(self, modern: PathLike, retro: PathLike, labels: StreetLabels) -> Listing:
        """Lists two folders that may lie anywhere."""
        if labels.class_maps and labels.annotations:
            raise UsageError("Give class maps or COCO annotations, and not both.")
        self.labels = labels
        modern, retro = Path(modern).resolve(), Path(retro).resolve()
        retro_items = [Item(path) for path in images_in(retro)]
        if labels.class_maps:
            maps = Path(labels.class_maps).resolve()
            paired = with_masks(list_real([modern], "image"), maps, "class map", [modern])
            items = [replace(item, mask=None, classes=item.mask) for item in paired]
            class_names = tuple(map(str, range(labels.count)))
        else:
            photos = find_photos([str(modern)], os.fspath(labels.annotations))
            self.annotated = {photo.path: photo for photo in photos}
            items = [Item(path, classes=photo.annotations) for path, photo in self.annotated.items()]
            class_names = commonest_categories(list(self.annotated.values()), labels.count)
        root = Path(os.path.commonpath([modern, retro]))
        return Listing(root, {"modern": items, "retro": retro_items}, class_names=class_names)

    def read_classes(self, image: Path, path: Path) -> np.ndarray:
        """Reads a map's values 0 to count − 1 as classes, and higher ones, such as a void of 255, as none."""
        if self.labels.class_maps:
            values = read_indices(path)
            return np.where(values < self.labels.count, values + 1, 0).astype(np.uint8)
        classes = self.annotated[image].class_map(self.listing.class_names)
        return cv2.resize(classes, upright_size(image), interpolation=cv2.INTER_NEAREST_EXACT)
