"""Runs an ONNX network as its description says, whether it is our export or somebody else's detector."""

import functools
import hashlib
import importlib.util
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any, NoReturn

import numpy as np
from PIL import Image

from forensics_base.errors import UsageError, cause
from forensics_core.exchange import description
from forensics_core.exchange.description import Output
from input_pipeline.media.pixels import resize

_TYPES = {"float": np.float32, "float16": np.float16, "double": np.float64, "uint8": np.uint8}
_TRIAL_SIZE = 256, 384  # A network with free sizes is tried on a photo of about this size.
_ROUNDING = 1e-3  # A probability may lie this far below 0 or above 1.
_SUREST = 1e-7  # A probability is kept this far from 0 and 1, so that its logit is finite.

Outputs = Mapping[str, np.ndarray]


def require_extra() -> None:
    """Raises `UsageError` unless the libraries for ONNX are installed."""
    if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime"))):
        raise UsageError("ONNX needs the packages onnx and onnxruntime: pip install 'magjax[onnx]'")


def holds_onnx(folder: Any) -> bool:
    """Returns whether a folder is meant as an ONNX model, even if its description is missing or wrong."""
    of_jax = "weights.safetensors", "checkpoints"
    if not isinstance(folder, Path) or any((folder / name).exists() for name in of_jax):
        return False
    return any(folder.glob("**/*.onnx" if (folder / description.FILE).is_file() else "*.onnx"))


def open_session(model: str | bytes) -> Any:
    """Returns ONNX Runtime's session for a file or its bytes. It runs on the CPU, and reports to nobody."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read on import.
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # This covers Windows, and an import that came before ours.
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # Its errors are raised, and need not be printed too.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def is_inside(name: str) -> bool:
    """Returns whether a file's name, read as any system reads it, stays within the folder that gives it."""
    path = PureWindowsPath(name)
    return bool(path.parts) and not path.anchor and ".." not in path.parts and "\0" not in name


def parts_of(message: Any) -> Iterator[Any]:
    """Yields a part of an ONNX model and all the parts within it, such as nodes, subgraphs and tensors."""
    yield message
    for field in message.DESCRIPTOR.fields:
        if field.message_type:
            value = getattr(message, field.name)
            if hasattr(value, "DESCRIPTOR"):  # The field holds one part at most, and not a list.
                value = [value] if message.HasField(field.name) else []
            for part in value:
                yield from parts_of(part)


def read_graph(path: Path) -> Any:
    """Returns an ONNX file's model, without the weights that it keeps in other files."""
    require_extra()
    import onnx
    from google.protobuf.message import DecodeError

    try:
        return onnx.load_model(path, "protobuf", load_external_data=False)
    except DecodeError as error:
        raise UsageError(f"{path} is damaged, or is not ONNX.") from error


def external_files(path: Path) -> list[str]:
    """Returns the names of the files in which a network keeps weights. Refuses any outside its folder."""
    tensors = (part for part in parts_of(read_graph(path)) if part.DESCRIPTOR.name == "TensorProto")
    names = {entry.value for tensor in tensors for entry in tensor.external_data if entry.key == "location"}
    for name in names:
        if not is_inside(name):
            raise _outside(path, name)
    return sorted(names)


def _outside(path: Path, name: str) -> UsageError:
    return UsageError(f"{path} names weights outside its folder, {name!r}, so it is not opened.")


class OnnxModel:
    """A folder with an ONNX network and its description. Any fault in either raises `UsageError`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.fields = description.read_fields(folder / description.FILE)  # as they were written
        self.spec = description.described(folder / description.FILE, self.fields)
        found = sorted(path.name for path in folder.glob("[!.]*.onnx") if path.name != self.spec.tracks)
        if not self.spec.file and len(found) != 1:
            choices = ", ".join(found) or "an .onnx file"
            self.refuse("file", f"is missing. It must name the network: {choices}")
        self.file = self.spec.file or found[0]
        self.files = []  # the networks and their weights, by their names within the folder
        for field, name in ("file", self.file), ("tracks", self.spec.tracks):
            if name is not None:
                if not is_inside(name) or not (folder / name).is_file():
                    self.refuse(field, f"must name a file within {folder}, not {name!r}")
                beside = [(Path(name).parent / each).as_posix() for each in external_files(folder / name)]
                for each in beside:
                    if not (folder / each).resolve().is_relative_to(folder.resolve()):  # It is a link.
                        raise _outside(folder / name, each)
                self.files += [name, *beside]
        if missing := [name for name in self.files if not (folder / name).is_file()]:
            raise UsageError(f"{folder / missing[0]} is missing. It holds weights of {self.file}.")
        if self.spec.sha256 and self.spec.sha256 != self.sha256:
            self.refuse(
                "sha256", f"is not that of {self.file}, which is damaged or was changed after the export"
            )

    def refuse(self, field: str, fault: str) -> NoReturn:
        """Raises the `UsageError` for a fault in one field of the description."""
        description.refuse(self.folder / description.FILE, field, fault)

    @functools.cached_property
    def sha256(self) -> str:
        """The digest of the networks and their weights, end to end."""
        digest = hashlib.sha256()
        for name in self.files:
            with (self.folder / name).open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        return digest.hexdigest()

    def session(self, name: str) -> Any:
        """Opens one of the folder's networks."""
        try:
            return open_session(os.fspath(self.folder / name))
        except Exception as error:  # ONNX Runtime's errors share no base.
            why = cause(error)[:300]
            raise UsageError(f"ONNX Runtime cannot load {self.folder / name}: {why}.") from error


class Network:
    """A loaded network, which is tried once so that a wrong description is refused before any file."""

    def __init__(self, model: OnnxModel) -> None:
        self.spec, self._refuse = model.spec, model.refuse
        self._session = model.session(model.file)
        self._outputs = [output.name for output in self._session.get_outputs()]
        inputs = self._session.get_inputs()
        self._type = _TYPES.get(inputs[0].type[len("tensor(") : -1]) if len(inputs) == 1 else None
        if not self._type:
            takes = ", ".join(f"{each.name} as {each.type}" for each in inputs)
            raise UsageError(f"{model.folder / model.file} must take one picture, and it takes {takes}.")
        scaling = list(self.spec.range), self.spec.mean, self.spec.std
        if self._type is np.uint8 and scaling != ([0, 255], 0, 1):
            self._refuse("range", 'must be [0, 255], with no "mean" or "std", since the network takes bytes')
        self._input = inputs[0].name
        fixed = self._fixed_axes(inputs[0].shape)
        self._batch = fixed.get("N", None if "N" in self.spec.layout else 1)  # None if any number will do
        self.size = self._size(fixed.get("H"), fixed.get("W"))  # None if it follows the photo
        self._try_once()

    def _fixed_axes(self, shape: Sequence[Any]) -> dict[str, int]:
        layout = self.spec.layout
        fixed = {
            axis: size for axis, size in zip(layout, shape, strict=False) if type(size) is int and size > 0
        }
        if shape and (len(shape) != len(layout) or fixed.get("C", 3) != 3):
            self._refuse("layout", f"is {layout} with 3 channels, but the network takes the shape {shape}")
        return fixed

    def _size(self, height: int | None, width: int | None) -> tuple[int, int] | None:
        spec = self.spec
        given = [spec.size] * 2 if isinstance(spec.size, int) else spec.size
        size = given or [height, width]
        if given and (height or size[0], width or size[1]) != tuple(size):
            takes = f"[{height or 'any'}, {width or 'any'}]"
            self._refuse("size", f"is {spec.size}, but the network takes {takes}")
        if not all(size) and (any(size) or spec.short_side or spec.task != "splices"):
            self._refuse("size", "is missing, and the network does not fix it")
        if spec.short_side and spec.short_side < max(size):
            self._refuse("short_side", f"must be at least {max(size)}, the size of the crop")
        if spec.sides and all(size) and (spec.keep_shape or {*spec.sides, *size} != {size[0]}):
            self._refuse("sides", f"needs free sizes, and the network takes only {size}")
        return (size[0], size[1]) if all(size) else None

    def _try_once(self) -> None:
        spec = self.spec
        # Odd sizes show whether the network needs a `multiple`.
        shape = [min(spec.sides)] * 2 if spec.sides else [side + 1 for side in _TRIAL_SIZE]
        picture = self.fit(np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8))
        try:
            outputs = self.run([picture])[0]
        except ValueError as error:
            name = "size" if self.size else "multiple"
            advice = "" if self.size else ', or give a "size"'
            self._refuse(name, f'does not suit the network: mend it{advice}, and check the "layout". {error}')
        for name in "map", "score":
            if getattr(spec, name):
                self.logits(outputs, name)
        if spec.features not in (None, *outputs):
            self._refuse("features", f"must be one of the network's outputs: {', '.join(outputs)}")

    def fit(self, pixels: np.ndarray) -> np.ndarray:
        """Resizes uint8 (H, W, 3) to what the network takes."""
        spec, shape = self.spec, np.array(pixels.shape[:2])
        if spec.short_side and self.size:  # as torchvision's Resize and CenterCrop do
            scaled = spec.short_side * shape // shape.min()
            corner = np.round((scaled - self.size) / 2)
            top, left, bottom, right = (np.array([corner, corner + self.size]) * shape / scaled).ravel()
            return self._resize(pixels, self.size, (left, top, right, bottom))
        steps = (shape * min(spec.longest / shape.max(), 1) / spec.multiple).round().clip(1)
        height, width = self.size or (spec.multiple * steps.astype(int)).tolist()
        return self._resize(pixels, (height, width), (0, 0, shape[1], shape[0]))

    def _resize(self, pixels: np.ndarray, size: tuple[int, int], box: Any) -> np.ndarray:
        if self.spec.filter == "area":
            left, top, right, bottom = np.round(box).astype(int)
            return resize(pixels[top : max(bottom, top + 1), left : max(right, left + 1)], *size)
        method = Image.Resampling[self.spec.filter.upper()]  # Published detectors mostly resize with Pillow.
        return np.asarray(Image.fromarray(pixels).resize(size[::-1], method, box))

    def run(self, pictures: Sequence[np.ndarray]) -> list[Outputs]:
        """Returns the outputs for each uint8 picture of a size that the network takes."""
        count = self._batch or 8
        found: list[Outputs] = []
        for start in range(0, len(pictures), count):
            part = np.array(pictures[start : start + count])
            rows = self._batch or len(part)
            outputs = self.run_together(np.resize(part, (rows, *part.shape[1:])))
            # An output may have lost its batch axis, as it does after PyTorch's `squeeze`.
            whole = {name for name, x in outputs.items() if x.shape[:1] != (rows,)}
            found += [{k: x if k in whole else x[i] for k, x in outputs.items()} for i in range(len(part))]
        return found

    def run_together(self, pictures: np.ndarray) -> Outputs:
        """Runs the network once on uint8 (N, H, W, 3). Raises `ValueError` if ONNX Runtime fails."""
        spec, (black, white) = self.spec, self.spec.range
        x = pictures[..., :: 1 if spec.channels == "RGB" else -1]
        if self._type is not np.uint8:
            x = (black + x * np.float32((white - black) / 255) - np.float32(spec.mean)) / np.float32(spec.std)
        x = x.transpose(0, 3, 1, 2) if "CHW" in spec.layout else x
        x = np.ascontiguousarray(x if "N" in spec.layout else x[0], self._type)
        try:
            found = self._session.run(None, {self._input: x})
        except Exception as error:  # ONNX Runtime's errors share no base.
            why = cause(error)[:300]
            raise ValueError(f"On the shape {list(x.shape)}, ONNX Runtime says: {why}") from error
        return {name: np.asarray(value) for name, value in zip(self._outputs, found, strict=True)}

    def logits(self, outputs: Outputs, name: str) -> np.ndarray:
        """Reads one picture's `map`, (h, w), or `score`, (), as log-odds."""
        how: Output = getattr(self.spec, name)
        if how.output not in outputs and (how.output is not None or len(outputs) > 1):
            self._refuse(f"{name}.output", f"must be one of the network's outputs: {', '.join(outputs)}")
        given = outputs[how.output or self._outputs[0]]
        axes = 2 if name == "map" else 0
        x = given if given.ndim == axes else given.squeeze()
        if x.ndim - axes not in (0, 1) or x.dtype.kind not in "biuf":
            self._refuse(
                name, f"cannot be read from an output of {given.dtype} {list(given.shape)} a picture"
            )
        # The channels go first. In a map, they are the shorter of the outer axes.
        x = x[None] if x.ndim == axes else np.moveaxis(x, -1 if x.shape[-1] < len(x) else 0, 0)
        channel = how.channel or 0
        if not 0 <= channel < len(x) or (how.channel is None and len(x) > 1):
            self._refuse(
                f"{name}.channel", f"must say which to read of the output's channels, 0 to {len(x) - 1}"
            )
        x = x.astype(np.float32 if axes else np.float64)
        found = x[channel]
        if how.values == "probabilities":
            if found.min() < -_ROUNDING or found.max() > 1 + _ROUNDING:
                span = f"{found.min():.3g} to {found.max():.3g}"
                self._refuse(f"{name}.values", f'is "probabilities", but the network gave {span}')
            chances = found.clip(_SUREST, 1 - _SUREST)
            found = np.log(chances) - np.log1p(-chances)
        elif how.values == "logits" and len(x) > 1:
            found = found - np.logaddexp.reduce(np.delete(x, channel, 0))
        return np.asarray(-found if how.inverted else found)
