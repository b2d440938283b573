"""Q-Net's training data: a tree of `<generator>/<iteration>/<sample>.jpg`. The paper's was never released."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from forensics_base.errors import UsageError
from input_pipeline.datasets import OTHERS
from input_pipeline.datasets.builder import Builder, Examples
from input_pipeline.datasets.listing import Listing
from input_pipeline.datasets.video_sets import Ffiw
from input_pipeline.faces.generated import open_tree, split
from input_pipeline.items import Item
from input_pipeline.media.images import upright_size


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
