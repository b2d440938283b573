"""Runs an exported splice model without magjax: python run_onnx.py MODEL PHOTO MAP.npy"""

import json, os, pathlib, sys  # noqa: E401, I001
import numpy as np
from PIL import Image, ImageOps  # only to decode the photo

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime


def resize(x: np.ndarray, *size: int) -> np.ndarray:  # by area, but an enlarged photo is bicubic
    for new in size[::-1]:
        step = len(x := x.swapaxes(0, 1)) / new
        d = abs((np.arange(new) + 0.5)[:, None] * step - 0.5 - np.arange(len(x))).astype("f")
        cubic = np.where(d < 1, (1.25 * d - 2.25) * d**2 + 1, -0.75 * (d - 1) * (d.clip(0, 2) - 2) ** 2)
        weights = cubic if step < 1 and x.ndim == 3 else (0.5 + max(step, 1) / 2 - d).clip(0, 1)
        x = np.tensordot(weights / weights.sum(1, keepdims=True), x, 1)
        x = x.round().clip(0, 255) if x.ndim == 3 else x
    return x


spec = json.loads(pathlib.Path(sys.argv[1], "model.json").read_bytes())
network = onnxruntime.InferenceSession(f"{sys.argv[1]}/{spec['file']}", providers=["CPUExecutionProvider"])
photo = np.asarray(ImageOps.exif_transpose(Image.open(sys.argv[2])).convert("RGB"))
(height, width, _), multiple, maps = photo.shape, spec["multiple"], []
aspect, wide = max(height / width, width / height) if spec["keep_shape"] else 1, width >= height
for side in (side for side in spec["sides"] if side <= max(min(height, width), spec["sides"][0])):
    short, window = (round(side * x / multiple) * multiple for x in (1, 1.5 if aspect > 1.5**0.5 else 1))
    length = max(round(short * min(aspect, 24)), window) if aspect > 1.5**1.5 else window
    view = np.interp(resize(photo, *(short, length)[:: 1 if wide else -1]), (0, 255), spec["range"])
    sums, fade = np.zeros((2, short, length)), np.sin(np.pi * (np.arange(window) + 0.5) / window) ** 2
    for start in np.linspace(0, length - window, 1 + int(np.ceil(1.5 * (length - window) / window))).round():
        part = int(start) + np.arange(window)  # A panorama is seen in windows, which fade into each other.
        logits = network.run(None, {"views": view.take(part, int(wide))[None].astype("f")})[0][0]
        sums[..., part] += fade * np.stack([logits if wide else logits.T, np.ones((short, window))])
    maps.append(sums[0] / sums[1] if wide else (sums[0] / sums[1]).T)
logits = np.mean([resize(each, *maps[-1].shape) for each in maps], axis=0)
if sigma := spec["smoothing"] * min(logits.shape):
    taps = np.exp(-((np.arange(-(reach := round(4 * sigma)), reach + 1) / sigma) ** 2) / 2)
    logits = np.pad(logits, reach, "reflect")
    for axis in 0, 1:
        logits = np.apply_along_axis(np.convolve, axis, logits, taps / taps.sum(), "valid")
lines = {"map": (1, 0), "score": (1, 0), "shift": 0} | spec["calibration"]
print(f"score {1 / (1 + np.exp(lines['shift'] - np.polyval(lines['score'], np.quantile(logits, 0.99)))):.4f}")
np.save(sys.argv[3], resize(1 / (1 + np.exp(-np.polyval(lines["map"], logits))), height, width))
