"""The end of both `export` commands: writing a model in either format, and uploading it with its card."""

import functools
import hashlib
import json
import shutil
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np

from forensics_base.errors import UsageError, cause
from forensics_base.locations import PathLike, local, write_atomically, write_json
from forensics_core import trained_on
from forensics_core.exchange import card, description, hub
from forensics_core.exchange.runtime import (
    OnnxModel,
    holds_onnx,
    open_session,
    parts_of,
    read_graph,
    require_extra,
)
from forensics_core.layers import Ops, Tree
from forensics_core.models import SavedModel, check_target, holds_an_export

FORMATS = ("safetensors", "onnx")
NETWORK = "model.onnx"
_TOLERANCE = 1e-3  # ONNX Runtime and JAX may differ by this share of an output's largest value.


class OnnxOps(Ops):
    """The plain operations, with a softmax that stays one operator and so runs faster."""

    def attention(self, q: jax.Array, k: jax.Array, v: jax.Array) -> jax.Array:
        return self.matmul(whole_softmax(self.matmul(q, k.mT)), v)


@jax.jit
def whole_softmax(x: jax.Array) -> jax.Array:
    """Is a softmax over the last axis, which the translation knows by this name."""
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


# It gives a model's description, but for what all share, and its graphs by file name.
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
            require_extra()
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
            onnx = holds_onnx(self._folder) and "sha256" in description.read_fields(self._description)
        if not onnx:
            check_target(self._folder)
        if (onnx or holds_an_export(self._folder)) and onnx != (self.format == "onnx"):
            raise UsageError(f"{self._folder} holds an export of another format. Choose another --out.")

    @property
    def _description(self) -> Path:
        return self._folder / description.FILE

    def write(self, saved: SavedModel, paths: Collection[str], convert: Converter) -> None:
        """Writes the model, and uploads it if asked. `paths` are the keys under `data` that name files."""
        figures = card.figures_of(saved)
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
        fields = card.anonymous(description.read_fields(self._description), paths)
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
        return files | {description.FILE: text.encode(), "README.md": card.write(repository, fields).encode()}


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
        found = open_session(content).run(list(wanted), {graph.input: trial})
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
    graph = read_graph(path)
    for part in parts_of(graph):
        for name in {"doc_string", "metadata_props"} & set(part.DESCRIPTOR.fields_by_name):
            part.ClearField(name)
    return bytes(graph.SerializeToString())
