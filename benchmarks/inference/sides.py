"""One side of the comparison, in its own process. Each framework is imported only where it is used."""

import functools
import io
import os
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from forensics_core import process

Cases = dict[str, tuple[Any, np.ndarray]]  # by network: its variables, and uint8 (N, H, W, 3)
_passes: dict[str, Callable[[], Any]] = {}


def start_jax() -> Cases:
    """Prepares the commands' passes: on a 3:2 photo at its first size, and on one window of faces."""
    process.keep_freed_memory()
    import jax

    from input_pipeline.folders import sample_photo
    from input_pipeline.media.images import read_upright
    from input_pipeline.media.pixels import resize
    from magjax.detectors import TrainedDetector, read_model
    from qnetjax import video_model as video

    portrait = read_upright(sample_photo("skimage/data", "astronaut.png"))
    splices: Any = TrainedDetector(saved := read_model(None))
    side, multiple = min(saved.config["inference"]["sides"]), splices.module.multiple
    photo = resize(portrait, *(round(side * aspect / multiple) * multiple for aspect in (1, 1.5)))
    swaps: Any = video.VideoModel(saved := video.read_model(None))
    size = saved.config["data"]["size"]
    faces = np.array([resize(portrait[9 * i :, 100:350][:250], size, size) for i in range(swaps.window)])
    _passes.update(splice=lambda: splices.predict(photo)[None], faces=lambda: swaps.encode(faces))
    merged = (
        splices.module.for_inference(splices.variables)[1],
        swaps.modules["encoder"].for_inference(swaps.variables["encoder"])[1],
    )
    return {"splice": (jax.device_get(merged[0]), photo[None]), "faces": (jax.device_get(merged[1]), faces)}


def start_peer(peer: str, cases: Cases) -> None:
    process.keep_freed_memory()
    import torch

    from benchmarks.inference.torch_networks import NETWORKS

    for name, (variables, pixels) in cases.items():
        network = NETWORKS[name](variables, *pixels.shape[1:3]).eval().requires_grad_(False)
        if peer == "pytorch":
            run = torch.inference_mode()(network.to(memory_format=torch.channels_last))
            _passes[name] = functools.partial(run, torch.tensor(pixels))
        else:
            _passes[name] = _onnx(network, pixels)


def _onnx(network: Any, pixels: np.ndarray) -> Callable[[], np.ndarray]:
    """Returns a pass in ONNX Runtime, with every graph optimisation and as many threads as PyTorch."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read at the import.
    import onnxruntime
    import torch

    file, options = io.BytesIO(), onnxruntime.SessionOptions()
    with warnings.catch_warnings(action="ignore"):  # that the sizes become constants, which is meant
        inputs = (torch.tensor(pixels),)
        torch.onnx.export(network, inputs, file, input_names=["pixels"], opset_version=20, dynamo=False)
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(file.getvalue(), options, ["CPUExecutionProvider"])
    return lambda: session.run(None, {"pixels": pixels})[0]


def timed_pass(name: str) -> tuple[float, np.ndarray]:
    """Returns the seconds from pixels to an array, and that array."""
    time.sleep(0.2)  # until the other sides' threads have stopped spinning
    _passes[name]()  # and this side's are awake
    started = time.perf_counter()
    found = np.asarray(_passes[name]())
    return time.perf_counter() - started, found
