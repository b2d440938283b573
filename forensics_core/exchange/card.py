"""The model card that goes to the hub with an export, and the removal of what points to its maker."""

import getpass
import json
import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any

from forensics_base.errors import UsageError
from forensics_base.locations import location
from forensics_core.config import flatten
from forensics_core.defaults import PROGRAMS
from forensics_core.models import SavedModel
from forensics_core.workdir import Workdir, find_checkpoint

_SPLICES = "Marks regions of a photo that look pasted in."
_PURPOSES = {  # what a model does, and the command that runs it
    "video": ("Says whether a face in a video or photo is swapped.", "qnetjax detect clip.mp4"),
    "quality": ("Scores how convincing a synthetic face is.", "qnetjax score face.jpg"),
    "translation": ("Turns photos of one kind into another.", "magjax translate photo.jpg"),
}
# A path from the root, a home, a drive or a bucket, to the end of its word.
_PATH = re.compile(r"""(?<![\w./:-])(?:~\w*/|/(?=\S)|\\\\|[A-Za-z]:[\\/]|gs://|file://)[^\s"',;]*""")


def figures_of(saved: SavedModel) -> dict[str, Any]:
    """Returns a run's last validation up to the model's step, or the figures that an export carries."""
    if not saved.folder:
        return {}
    folder = location(saved.folder)
    for name, key in ("measured.json", None), ("model.json", "figures"):
        if (folder / name).is_file():
            stored = json.loads((folder / name).read_bytes())
            return dict(stored.get(key) or {}) if key else {k: x for k, x in stored.items() if k != "version"}
    figures: dict[str, Any] = {}
    with suppress(UsageError, OSError, ValueError):  # A run that was killed may end in half a line.
        run = folder if Workdir(folder).holds_a_run() else find_checkpoint(folder)[0].path
        for line in map(json.loads, (run / "metrics.jsonl").read_bytes().splitlines()):
            found = {key: value for key, value in line.items() if key.startswith("validation")}
            if found and line["step"] <= saved.step:
                figures = {"step": line["step"]} | found
    return figures


def anonymous(fields: Mapping[str, Any], paths: Collection[str]) -> dict[str, Any]:
    """Returns a description with each path cut to its last part, and the user's name taken out of that.

    `paths` are the keys under the config's `data` that name files, and hold only the last part already.
    """
    users = {Path.home().name}
    with suppress(OSError, KeyError):  # A container's user may have no name.
        users.add(getpass.getuser())
    # A very short name counts only where no letter adjoins it.
    forms = [re.escape(x) if len(x) > 3 else f"(?<![a-z]){re.escape(x)}(?![a-z])" for x in users - {""}]
    user = re.compile("|".join(forms) or "(?!)", re.IGNORECASE)

    def last_part(path: str) -> str:
        return user.sub("user", PureWindowsPath(path).name)  # That splits at either kind of slash.

    def clean(value: Any, key: tuple[str, ...]) -> Any:
        if isinstance(value, Mapping):
            return {name: clean(each, (*key, name)) for name, each in value.items()}
        if isinstance(value, list):
            return [clean(each, key) for each in value]
        if not isinstance(value, str) or key in (("file",), ("tracks",)) or key[0] in ("map", "score"):
            return value
        is_path = _PATH.match(value) or (re.search(r"[/\\]", value) and os.path.exists(value))
        if is_path and key != ("about",):
            return last_part(value)
        value = _PATH.sub(lambda found: last_part(found[0]), value)
        named_by_user = key[0] in ("about", "facts") or (key[:2] == ("config", "data") and key[-1] in paths)
        return user.sub("user", value) if named_by_user else value

    return dict(clean(fields, ()))


def write(repository: str, fields: Mapping[str, Any]) -> str:
    """Returns the README.md of an export with this description."""
    config = dict(fields.get("config") or {})
    task = config.pop("task", None) or fields["task"]
    purpose, command = _PURPOSES.get(task, (_SPLICES, "magjax detect photo.jpg"))
    data = {key: value for key, value in config.pop("data", {}).items() if value not in ("", [], None)}
    program, onnx = PROGRAMS.get(task, "magjax"), "layout" in fields
    calibration = fields.get("calibration") or {}
    blocks = [
        f"---\nlibrary_name: magjax\ntags:\n- image-forensics\n- {'onnx' if onnx else 'safetensors'}\n---",
        f"# {repository}",
        f"{purpose} A score is not proof. The figures hold only for files like those that they are of.",
        f"```sh\n{command} --out=out --model=hf://{repository}\n```",
        f"It needs magjax{' with the extra `onnx`' if onnx else ''}. `{program} export` wrote this card.",
        "## Data",
        "These are the run's settings. Folders are named by their last part only."
        if data
        else "Not recorded.",
        _table(data),
        "## Recipe",
        f"The weights are those of step {fields.get('step')}." if data else "Not recorded.",
        _table(config),
        "## Figures",
        "Those named `validation` are of files that the run held out." if fields.get("figures") else "None.",
        _table(fields.get("figures") or {}),
        "## Calibration",
        _table(calibration) or "None.",
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _table(values: Mapping[str, Any]) -> str:
    def cell(value: Any) -> str:
        """Users' text stays text within backticks."""
        if isinstance(value, list | tuple):
            return ", ".join(map(cell, value))
        text = f"{value:.4g}" if isinstance(value, float) else " ".join(str(value).split())
        return "`{}`".format(text.replace("`", "'").replace("|", r"\|")) if text else ""

    rows = [f"| {cell(key)} | {cell(value)} |" for key, value in flatten(values)]
    return "\n".join(["| key | value |", "| --- | --- |", *rows]) if rows else ""
