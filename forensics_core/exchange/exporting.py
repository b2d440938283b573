"""The end of both `export` commands: writing a model in either format, and uploading it with its card."""

import functools
import getpass
import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np

from forensics_base.errors import UsageError, cause
from forensics_base.locations import PathLike, local, location, write_atomically, write_json
from forensics_core import trained_on
from forensics_core.config import flatten
from forensics_core.defaults import PROGRAMS
from forensics_core.exchange import description, hub, runtime
from forensics_core.exchange.runtime import OnnxModel
from forensics_core.layers import Ops, Tree
from forensics_core.models import SavedModel, check_target, holds_an_export
from forensics_core.workdir import find_checkpoint

FORMATS = ("safetensors", "onnx")
NETWORK = "model.onnx"
_TOLERANCE = 1e-3  # ONNX Runtime and JAX may differ by this share of an output's largest value.
_SPLICES = "Marks regions of a photo that look pasted in."
_PURPOSES = {  # what a model does, and the command that runs it
    "video": ("Says whether a face in a video or photo is swapped.", "qnetjax detect clip.mp4"),
    "quality": ("Scores how convincing a synthetic face is.", "qnetjax score face.jpg"),
    "translation": ("Turns photos of one kind into another.", "magjax translate photo.jpg"),
}
# This matches a path that starts at the root, a home, a drive or a bucket.
_PATH = re.compile(r"""(?<![\w./:-])(?:~\w*/|/(?=\S)|\\\\|[A-Za-z]:[\\/]|gs://|file://)[^\s"',;]*""")


class OnnxOps(Ops):
    """The plain operations, with a softmax that stays one operator and so runs faster."""

    def attention(self, q: jax.Array, k: jax.Array, v: jax.Array) -> jax.Array:
        return self.matmul(whole_softmax(self.matmul(q, k.mT)), v)


@jax.jit
def whole_softmax(x: jax.Array) -> jax.Array:
    """Computes a softmax over the last axis. `to_onnx` recognises this function by its name."""
    return jax.nn.softmax(x)


def for_onnx(module: nn.Module) -> nn.Module:
    """Returns a module without the device's own fast operations, which ONNX Runtime would run slowly."""
    return module.clone(ops=OnnxOps()) if isinstance(getattr(module, "ops", None), Ops) else module


class Graph(NamedTuple):
    """A function of some variables and one float32 array, which is to become an ONNX file."""

    function: Callable[[Tree, jax.Array], Mapping[str, jax.Array]]
    variables: Tree
    input: str
    shape: Sequence[Any]  # with symbolic sizes
    trial_shape: Sequence[int]


# A converter returns the fields of `model.json` that depend on the task, and the graphs by file name.
Converter = Callable[[SavedModel], tuple[dict[str, Any], dict[str, Graph]]]


@dataclass
class Export:
    """Where a model goes. It is made before any slow work, so that a wrong call is refused at once."""

    source: SavedModel
    out: PathLike
    format: str | None  # None keeps the model's own
    push: str | None
    public: bool

    def __post_init__(self) -> None:
        self._folder = folder = local(self.out)
        self.format = self.format or ("onnx" if self.source.onnx else "safetensors")
        if self.format not in FORMATS:
            raise UsageError(f"--format must be {' or '.join(FORMATS)}, not {self.format!r}.")
        if self.source.onnx and self.format != "onnx":
            raise UsageError("An ONNX model cannot be turned into safetensors. Leave out --format.")
        if self.format == "onnx":
            runtime.require_extra()
        if self.public and self.push is None:
            raise UsageError("--public goes with --push.")
        self._repository = None if self.push is None else hub.repository_named(self.push)
        self._in_place = bool(self.source.onnx and self.source.onnx.folder.resolve() == folder.resolve())
        if not self._in_place:
            self._check_folder()

    def _check_folder(self) -> None:
        """Only an export of the same format may be replaced, and never a network that a user put there."""
        onnx = False
        with suppress(UsageError):
            onnx = runtime.holds_onnx(self._folder) and "sha256" in description.read_fields(self._description)
        if not onnx:
            check_target(self._folder)
        if (onnx or holds_an_export(self._folder)) and onnx != (self.format == "onnx"):
            raise UsageError(f"{self._folder} holds an export of another format. Choose another --out.")

    @property
    def _description(self) -> Path:
        return self._folder / description.FILE

    def write(self, saved: SavedModel, paths: Collection[str], convert: Converter) -> None:
        """Writes the model, and uploads it if asked. `paths` are the keys under `data` that name files."""
        figures = _figures_of(saved)
        if saved.calibration != self.source.calibration:  # Only a run's validation holds at any threshold.
            figures = {key: value for key, value in figures.items() if key.startswith(("step", "validation"))}
        if saved.onnx:
            self._copy(saved.onnx, saved.calibration, figures)
        elif self.format == "onnx":
            fields, graphs = convert(saved)
            record = saved.record(paths, figures)
            self._translate({"task": saved.config["task"]} | fields, graphs, record)
        else:
            saved.export(self._folder, paths, figures)
        if not self._in_place:
            trained_on.export(saved.folder, self._folder)
        if self._repository:
            hub.upload(self._repository, self._files_to_upload(self._repository, paths), self.public)

    def _copy(self, model: OnnxModel, calibration: Mapping[str, Any], figures: Mapping[str, Any]) -> None:
        fields = model.fields | {"calibration": calibration, "figures": figures}
        if not self._in_place:
            for name in model.files:
                (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(model.folder / name, self._folder / name)
            fields |= {"file": model.file, "sha256": model.sha256}
        write_json(self._description, fields)

    def _translate(self, fields: dict[str, Any], graphs: Mapping[str, Graph], record: dict[str, Any]) -> None:
        contents = {name: translated(graph) for name, graph in graphs.items()}
        scaling = {"layout": "NHWC", "channels": "RGB", "range": [-1, 1]}
        fields = {"version": description.VERSION, "file": NETWORK} | fields | scaling | record
        fields["sha256"] = hashlib.sha256(b"".join(contents.values())).hexdigest()
        description.described(self._description, json.loads(json.dumps(fields)))
        self._folder.mkdir(parents=True, exist_ok=True)
        for name, content in contents.items():
            write_atomically(self._folder / name, content)
        write_json(self._description, fields)

    def _files_to_upload(self, repository: str, paths: Collection[str]) -> dict[str, Path | bytes]:
        """Returns the export's own files, and never anything else that lies in its folder."""
        fields = _anonymous(description.read_fields(self._description), paths)
        names = ["weights.safetensors", trained_on.FILE]
        files: dict[str, Path | bytes] = {x: self._folder / x for x in names if (self._folder / x).is_file()}
        if self.format == "onnx":
            model, digest = OnnxModel(self._folder), hashlib.sha256()
            for name in model.files:
                is_network = name in (model.file, model.spec.tracks)
                path = self._folder / name
                files[name] = content = _without_notes(path) if is_network else path.read_bytes()
                digest.update(content)
            fields |= {"file": model.file, "sha256": digest.hexdigest()}
        text = json.dumps(fields, indent=1) + "\n"
        return files | {description.FILE: text.encode(), "README.md": _card(repository, fields).encode()}


def translated(graph: Graph) -> bytes:
    """Returns a graph as an ONNX file, once ONNX Runtime has agreed with JAX on a trial input."""
    from forensics_core.exchange.to_onnx import to_onnx  # It needs the extra.

    function = functools.partial(graph.function, graph.variables)
    trial = np.random.default_rng(0).uniform(-1, 1, graph.trial_shape).astype(np.float32)
    try:
        model = to_onnx(function, {graph.input: jax.ShapeDtypeStruct(graph.shape, np.float32)})
        content: bytes = model.SerializeToString()
        with jax.default_matmul_precision("highest"):
            wanted = jax.jit(graph.function)(graph.variables, trial)
        found = runtime.open_session(content).run(list(wanted), {graph.input: trial})
    except UsageError:
        raise
    except Exception as error:  # The network may be the user's, and may not allow for free sizes.
        raise UsageError(f"The network cannot be written as ONNX: {cause(error)[:200]}.") from error
    for ours, (name, theirs) in zip(found, wanted.items(), strict=True):
        if not np.abs(ours - theirs).max() <= _TOLERANCE * max(np.abs(theirs).max(), 1):
            raise UsageError(f"As ONNX the network gives other {name} than in JAX, so it was not written.")
    return content


def _without_notes(path: Path) -> bytes:
    """Returns an ONNX file without its notes, in which PyTorch's exporter gives source files' paths."""
    graph = runtime.read_graph(path)
    for part in runtime.parts_of(graph):
        for name in {"doc_string", "metadata_props"} & set(part.DESCRIPTOR.fields_by_name):
            part.ClearField(name)
    return bytes(graph.SerializeToString())


def _figures_of(saved: SavedModel) -> dict[str, Any]:
    """Returns a run's last validation up to the model's step, or the figures that an export carries."""
    if not saved.folder:
        return {}
    folder = location(saved.folder)
    if (file := folder / "measured.json").is_file():
        return {key: value for key, value in json.loads(file.read_bytes()).items() if key != "version"}
    if (file := folder / "model.json").is_file():
        return dict(json.loads(file.read_bytes()).get("figures") or {})
    figures: dict[str, Any] = {}
    with suppress(UsageError, OSError, ValueError):  # A run that was killed may end in half a line.
        run = find_checkpoint(folder)[0].path
        for line in map(json.loads, (run / "metrics.jsonl").read_bytes().splitlines()):
            found = {key: value for key, value in line.items() if key.startswith("validation")}
            if found and line["step"] <= saved.step:
                figures = {"step": line["step"]} | found
    return figures


def _anonymous(fields: Mapping[str, Any], paths: Collection[str]) -> dict[str, Any]:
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


def _card(repository: str, fields: Mapping[str, Any]) -> str:
    """Returns the model card, which is the README.md of an export with this description."""
    config = dict(fields.get("config") or {})
    task = config.pop("task", None) or fields["task"]
    purpose, command = _PURPOSES.get(task, (_SPLICES, "magjax detect photo.jpg"))
    data = {key: value for key, value in config.pop("data", {}).items() if value not in ("", [], None)}
    program, onnx = PROGRAMS.get(task, "magjax"), "layout" in fields
    calibration = fields.get("calibration") or {}
    settings = "These are the run's settings. Folders are named by their last part only."
    blocks = [
        f"---\nlibrary_name: magjax\ntags:\n- image-forensics\n- {'onnx' if onnx else 'safetensors'}\n---",
        f"# {repository}",
        f"{purpose} A score is not proof. The figures hold only for files like those that they are of.",
        f"```sh\n{command} --out=out --model=hf://{repository}\n```",
        f"It needs magjax{' with the extra `onnx`' if onnx else ''}. `{program} export` wrote this card.",
        "## Data",
        settings if data else "Not recorded.",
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
        """Puts a value in backticks, so that a user's text is never read as Markdown."""
        if isinstance(value, list | tuple):
            return ", ".join(map(cell, value))
        text = f"{value:.4g}" if isinstance(value, float) else " ".join(str(value).split())
        return "`{}`".format(text.replace("`", "'").replace("|", r"\|")) if text else ""

    rows = [f"| {cell(key)} | {cell(value)} |" for key, value in flatten(values)]
    return "\n".join(["| key | value |", "| --- | --- |", *rows]) if rows else ""
