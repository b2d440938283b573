"""Brings a config of an earlier release up to date, be it a user's file or from a workdir or an export."""

from typing import Any

_SOURCES = {"manifest": "", "sources": (), "weights": (), "validation": ""}
_MAG: dict[str, dict[str, Any]] = {
    "annotator": {"norm": "instance"},
    "retoucher": {"guided": False},
    "loss": {"hiding": "l1", "structure": 0.0, "palette": 0.0, "image": 0.0},
}
# By task and section: the keys added since release 1, with the values that leave its configs as they were.
_ADDED: dict[str, dict[str, dict[str, Any]]] = {
    "splices": {
        "data": _SOURCES
        | {"mask_rule": "", "copy_moves": False, "blending": "mixed", "object_masks": ()}
        | {"edit_share": 0.0, "caption_share": 0.0, "web_share": 0.0, "start": ""}
        | {"shallow_share": 0.0, "in_place_share": 0.0},
        "discriminator": {"norm": "instance"},
        **_MAG,
    },
    "translation": {"translator": {"kind": "mag"}, "discriminator": {"norm": "instance"}},
    "quality": {"data": {"real": ()}, "loss": {"ranking": 0.0}},
    "video": {
        "data": _SOURCES
        | {"rate": 5, "warped": False, "pretrained": ""}
        | {"margin": 1.3, "crops": "", "paired": False, "codecs": False},
        "encoder": {"blocks": 0, "narrowing": 1},
        "aggregator": {"over_windows": "mean", "without": ""},
    },
}
# Values that shipped configs have been given since release 1. A run that it began goes on with its own.
RETUNED: dict[str, tuple[Any, ...]] = {
    "data.blending": ("rough",),
    "data.validation_share": (0.3,),
    "retoucher.guided": (True,),
    "loss.on_spliced": (1.0,),
    "loss.hiding": ("cross_entropy",),
    "loss.reconstruction": (0.3,),
    "loss.image": (0.3,),
    "loss.ranking": (0.3,),
    "loss.reversal": (1.0,),
    "data.start": ("shipped",),
}
_TASKS = {
    "qnet": "quality",
    "aggregator": "video",
    "discriminator": "splices",
}  # by a section that only it has


def upgrade(config: Any) -> None:
    """Changes a dict, or an unlocked `ConfigDict`, in place. One of no known task gets the task ""."""
    task = config.get("task") or next((task for section, task in _TASKS.items() if section in config), "")
    # Release 1's translation configs were made by rebuilding `mag`, and so now inherit its task and network.
    config["task"] = task = "translation" if task == "splices" and "retro" in config.get("data", ()) else task
    if "processes" not in config:
        config["processes"] = 0
    added = _ADDED.get(task, {}) | (_MAG if task == "translation" and "retoucher" in config else {})
    for section, keys in added.items():
        if section not in config:
            config[section] = {}
        config[section].update({key: value for key, value in keys.items() if key not in config[section]})
    if task == "translation" and "generator" in config and config["translator"]["kind"] == "mag":
        config["translator"]["kind"] = "cyclegan"
