"""Several sources of examples in one run, each written KIND:PATH."""

import copy
import math
from collections.abc import Collection, Mapping
from typing import Any

from ml_collections import ConfigDict

from forensics_base.errors import UsageError
from input_pipeline.media.manifest import read_manifest


def sources_of(
    data: ConfigDict, kinds: Mapping[str, str], datasets: Collection[str], own: Collection[str]
) -> tuple[list[ConfigDict], list[float], ConfigDict | None]:
    """A `data` section for each source, their weights if there are any, and one for `data.validation`.

    `kinds` has the key that each kind of path fills; any other kind is one of `datasets`. `own` are the keys
    that name or belong to a single source.
    """

    def section(source: str) -> ConfigDict:
        kind, _, path = source.partition(":")
        if kind not in datasets and not (kind in kinds and path):
            raise UsageError(
                f"The source {source} must be KIND:PATH, with a kind from {', '.join([*kinds, *datasets])}."
            )
        values: dict[str, Any] = {
            key: type(data[key])() for key in (*own, "dataset", "sources", "validation")
        }
        key = kinds.get(kind, "source")
        values |= {key: (path,) if isinstance(data[key], tuple | list) else path}
        alone = copy.deepcopy(data)
        alone.update(values | ({} if kind in kinds else {"dataset": kind}))
        return alone

    if data.sources and (given := [key for key in own if data[key]]):
        raise UsageError(f"Give either data.sources or data.{given[0]}, and not both.")
    sections = [section(source) for source in data.sources] or [data]
    return sections, _weights(data, len(sections)), section(data.validation) if data.validation else None


def validation_split(manifest: str, kind: str) -> str:
    """Of a manifest that only validates."""
    return "validation" if any(row.split == "validation" for row in read_manifest(manifest, kind)) else "all"


def _weights(data: ConfigDict, count: int) -> list[float]:
    try:
        weights = [float(weight) for weight in data.weights]
    except ValueError:
        weights = [0]
    if weights and not (len(weights) == count and all(0 < weight < math.inf for weight in weights)):
        raise UsageError(
            f"--config.data.weights must be a number over 0 for each of {count} sources, not {data.weights}."
        )
    return weights
