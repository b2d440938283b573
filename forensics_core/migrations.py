"""Reading the JSON files that carry a format version, and bringing older ones up to date.

A format has a list of migrations. The first turns version 1 into version 2, and so on, so adding one raises
the version. A migration holds its own values and never reads the defaults, as stored files do not change.
"""

import json
from collections.abc import Callable, Sequence
from typing import Any

from forensics_base.errors import UsageError
from forensics_base.locations import Location

Record = dict[str, Any]
Migration = Callable[[Record], None]  # changes a record in place


def read_versioned(path: Location, newest: int) -> Record:
    """Returns the file as it was written. Raises `UsageError` if it is damaged or newer than `newest`."""
    try:
        record = json.loads(path.read_bytes())
        too_new = record["version"] > newest
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise _damaged(path) from error
    if too_new:
        raise UsageError(
            f"{path} has format version {record['version']}, and this release reads up to {newest}. "
            "Upgrade magjax."
        )
    return record


def read_migrated(path: Location, migrations: Sequence[Migration]) -> Record:
    """Returns the file in its format's newest version. The file itself is left as it is."""
    newest = len(migrations) + 1
    record = read_versioned(path, newest)
    try:
        for migrate in migrations[record["version"] - 1 :]:
            migrate(record)
    except (KeyError, TypeError, AttributeError) as error:
        raise _damaged(path) from error
    return record | {"version": newest}


def _damaged(path: Location) -> UsageError:
    return UsageError(f"{path} is damaged, or was not written by magjax.")


def _model_1_to_2(record: Record) -> None:
    """Gives the config every key of its task, with the value under which the model was trained."""
    config = record["config"]
    record.pop("begun_by_release_1", None)
    if "task" not in config:
        _name_task_of_release_1(config)
    config.setdefault("processes", 0)
    for section, added in _added_by_release_2(config).items():
        config[section] = added | config.get(section, {})
    data = config["data"]
    data.setdefault("start", "")
    if config["task"] not in ("translation", "quality"):
        config["false_alarms"] = 0.05
    if config["task"] == "lsc":
        data["samples"] = False
    if config["task"] == "video":  # `start` used to freeze that model's encoder, and to take nothing else
        data |= {"start": "", "frozen_encoder": data["start"], "teacher": "", "webm": False}
        config["skim"] = False
        config["encoder"] |= {"dinov2_size": "small", "tuned_norms": False, "unit_length": False}
        config["loss"] |= {"alignment": 0.0, "uniformity": 0.0, "teacher": 1.0}
    if config["task"] == "quality":
        data |= {"flawed_share": 0.0, "faceless": []}
        config["qnet"]["blocks"] = 12
    if config["task"] == "splices" or (config["task"] == "translation" and "retoucher" in config):
        config["annotator"]["dinov2_size"] = "small"
    if config["task"] == "splices":
        own_data = any(data[key] for key in ("source", "images", "manifest", "photos", "sources"))
        if data["dataset"] == "fantastic_reality" and not own_data:
            data["samples"] = False  # the data set used to win over the samples
        data |= {"rescale": True, "blank_spliced_classes": False, "teacher": "", "varied_share": 0.0}
        config["loss"]["teacher"] = 1.0
        # `mag` sets these two otherwise, and the command that began the run must still resume it.
        record["pinned"] = ["data.rescale", "data.blank_spliced_classes"]
        data["calibration_files"] = 200
        if (own_data or data["dataset"]) and not data["photos"]:  # it trained on all its authentic photos
            data["calibration_files"] = 0
            record["pinned"].append("data.calibration_files")


def _name_task_of_release_1(config: Record) -> None:
    if "qnet" in config:
        config["task"] = "quality"
    elif "aggregator" in config:
        config["task"] = "video"
        if config["data"]["start"] == "shipped":
            config["data"]["start"] = "shipped_self_blends"  # the present name of the model that was meant
    elif "retro" in config["data"]:
        config["task"] = "translation"
        config["translator"] = {"kind": "cyclegan" if "generator" in config else "mag"}
    else:
        config["task"] = "splices"


def _added_by_release_2(config: Record) -> dict[str, Record]:
    """Returns the keys that release 1 did not store, by section."""
    sources = {"manifest": "", "sources": [], "weights": [], "validation": ""}
    critic: dict[str, Record] = {"discriminator": {"norm": "instance"}}
    mag: dict[str, Record] = {
        **critic,
        "annotator": {"norm": "instance"},
        "retoucher": {"guided": False},
        "loss": {"hiding": "l1", "structure": 0.0, "palette": 0.0, "image": 0.0},
    }
    match config["task"]:
        case "splices":
            data = {
                "mask_rule": "",
                "copy_moves": False,
                "blending": "mixed",
                "object_masks": [],
                "start": "",
            }
            shares = {f"{name}_share": 0.0 for name in ("edit", "caption", "web", "shallow", "in_place")}
            return mag | {"data": sources | data | shares}
        case "translation":
            return mag if "retoucher" in config else critic
        case "quality":
            return {"data": {"real": []}, "loss": {"ranking": 0.0}}
        case "video":
            data = {"rate": 5, "margin": 1.3, "crops": "", "pretrained": "", "varied_share": 0.0}
            return {
                "data": sources | data | {"warped": False, "paired": False, "codecs": False},
                "encoder": {"blocks": 0, "narrowing": 1},
                "aggregator": {"over_windows": "mean", "without": ""},
            }
    return {}


# Of a workdir's config.json and an export's model.json, which describe a model alike.
MODEL_MIGRATIONS: list[Migration] = [_model_1_to_2]
MODEL_VERSION = len(MODEL_MIGRATIONS) + 1
