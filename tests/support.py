"""Helpers that several test folders use."""

import json
import os
import socket
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import jax
import numpy as np

from input_pipeline.media.images import encode, read_photo
from input_pipeline.splices.samples import sample_photo

ROOT = Path(__file__).parents[1]
# Overrides of `mag`: the paper's losses and dropout, on the smallest networks that have every part.
TINY = {
    "num_steps": 6,
    "batch_size": 2,
    "checkpoint_every": 2,
    "keep_checkpoints": 2,
    "log_every": 1,
    "validate_every": 3,
    "threads": 2,
    "data.dataset": "",
    "data.samples": True,
    "data.size": 32,
    "data.edge_width": 2,
    "data.validation_examples": 2,
    "annotator.widths": (4, 4, 4),
    "retoucher.widths": (4, 4, 4),
    "discriminator.width": 2,
}
TINY_FLAGS = ["--config=mag", *(f"--config.{key}={value}" for key, value in TINY.items())]


def start(*arguments, **environment):
    """Python in a process of its own."""
    command, env = [sys.executable, *map(str, arguments)], os.environ | environment
    return subprocess.Popen(command, cwd=ROOT, env=env, stderr=subprocess.PIPE, text=True)


def logged(workdir):
    return [json.loads(line) for line in (workdir / "metrics.jsonl").read_text().splitlines()]


def photo(name="astronaut.png"):
    return read_photo(sample_photo("skimage/data", name)).pixels


def random_like(shapes, seed=0, scale=0.3):
    rng = np.random.default_rng(seed)
    return jax.tree.map(lambda leaf: rng.normal(0, scale, leaf.shape).astype(np.float32), shapes)


def assert_close(found, wanted, tolerance=1e-4):
    """Two trees, each leaf to a share of its largest value."""
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(wanted), strict=True):
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * np.abs(b).max() + 1e-6)


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def huge_png(side=40_000):
    """Only its header is large."""
    small, header = (
        encode(np.zeros((8, 8), np.uint8), "PNG"),
        b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0),
    )
    return small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]
