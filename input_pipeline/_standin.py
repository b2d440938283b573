"""Serves `sources` until the data sets return an `ItemSet` themselves."""

import functools
from pathlib import Path

from input_pipeline.builders import prepare
from input_pipeline.builders.reading import open_records
from input_pipeline.builders.records import from_record
from input_pipeline.builders.videos import prepare_videos
from input_pipeline.catalogue import SPLICES, VIDEOS
from input_pipeline.faces.tracks import Tracks
from input_pipeline.items import Item, ItemSet

__all__ = ["prepare", "prepare_videos"]


def takes_lists(name):
    return SPLICES[name].takes_lists


def read_items(prepared):
    name, items, places = prepared.folder.parents[1].name, [], {}
    video = name in VIDEOS
    for split, names in prepared.names_by_split.items():
        records = names and open_records(prepared.folder, split, *[()] * video)
        items += [Item(Path(), True, split=split, fault=each) for each in prepared.skipped_by_split[split]]
        for index, each in enumerate(names):
            forged = index < prepared.counts[split].spliced
            items.append(Item(Path(prepared.source, each), forged, split=split, name=each, dataset=name))
            places[items[-1]] = records, index
    caution = None if video else SPLICES[name].cautions.get(prepared.config)
    read = functools.partial(_read, places, Tracks.of if video else from_record)
    return ItemSet(
        items, read, (*prepared.notes, *filter(None, [caution])), prepared.class_names, tuple(prepared.counts)
    )


def _read(places, decode, item):
    records, index = places[item]
    return decode(records[index])
