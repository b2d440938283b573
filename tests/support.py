"""Helpers that several test folders use."""

import json
import os
import re
import shlex
import socket
import struct
import subprocess
import sys
import zlib
from argparse import ArgumentParser
from contextlib import suppress
from pathlib import Path
from unittest import mock

import jax
import numpy as np

import magjax.main
import magjax_check.main
import qnetjax.main
from input_pipeline.folders import sample_photo
from input_pipeline.media.images import encode, read_photo

ROOT = Path(__file__).parents[1]
PROGRAMS = {"magjax": magjax.main.main, "qnetjax": qnetjax.main.main, "magjax-check": magjax_check.main.main}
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
# For tests of the loop and not of MAG: with these, a step compiles in a fifth of the time.
ANNOTATOR_ALONE = [
    "--config.retoucher.enabled=false",
    "--config.loss.fool_annotation_critic=0",
    "--config.loss.on_authentic=0",
]


def start(*arguments, **environment):
    """Python in a process of its own."""
    command, env = [sys.executable, *map(str, arguments)], os.environ | environment
    return subprocess.Popen(command, cwd=ROOT, env=env, stderr=subprocess.PIPE, text=True)


def parse(command):
    """Fails unless a command line's flags and config keys exist. It runs nothing, and loads no plug-in."""
    program, *words = shlex.split(command, comments=True)
    parsed = []

    def parse_and_stop(parser, arguments, parse=ArgumentParser.parse_intermixed_args):
        parsed.append(parse(parser, arguments))
        raise SystemExit

    with (
        mock.patch.multiple(ArgumentParser, parse_args=parse_and_stop, parse_intermixed_args=parse_and_stop),
        mock.patch("forensics_core.cli.load_plugin"),
        suppress(SystemExit),
    ):
        PROGRAMS[program](words)
    assert parsed, command
    if hasattr(parsed[0], "config"):
        keys = (re.fullmatch(r"--config\.(.*?)=(.*)", word) for word in words)
        assert magjax.load_config(parsed[0].config, dict(key.groups() for key in keys if key)).is_locked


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
