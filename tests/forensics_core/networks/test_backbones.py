import functools
import re
import shutil
from pathlib import Path

import huggingface_hub
import jax
import numpy as np
import pytest
import safetensors.numpy

from forensics_base.downloads import from_hub
from forensics_base.errors import UsageError
from forensics_core.backbones import read_weights
from forensics_core.backbones.dinov2 import (
    REPOSITORY,
    Dinov2,
    adapted_matmul,
    merge_adapters,
    pretrained_dinov2,
)
from forensics_core.backbones.resnet import ResNet50, pretrained_resnet
from forensics_core.backbones.vgg16 import Vgg16, pretrained_vgg16
from forensics_core.fast_cpu import CpuOps
from magjax.annotators import Mfcn
from tests.forensics_core.networks.record_references import TAPS, image
from tests.support import assert_close, random_like

KEY = jax.random.key(0)


def supply(monkeypatch, folder, repository, arrays):
    (folder / repository).mkdir(parents=True)
    safetensors.numpy.save_file(arrays, folder / repository / "model.safetensors")
    monkeypatch.setenv("MAGJAX_BACKBONES", str(folder))


def test_dinov2_equals_transformers(dinov2):
    wanted = np.load(Path(__file__).with_name("dinov2_reference.npz"))["tokens"]
    assert_close(jax.jit(Dinov2(TAPS, ops=CpuOps()).apply)({"backbone": dinov2}, image()), list(wanted))


def test_merged_adapters_change_nothing(dinov2):
    network, frozen = Dinov2((1, 2), rank=2, tuned_norms=True), {"backbone": dinov2}
    shapes = jax.eval_shape(lambda: network.apply(frozen, image(), rngs={"params": KEY}, mutable="params")[1])
    params, plain = random_like(shapes, scale=0.05), jax.jit(Dinov2((1, 2)).apply)
    wanted = jax.jit(network.apply)(frozen | params, image())
    assert_close(plain({"backbone": merge_adapters(dinov2, params["params"])}, image()), wanted)
    assert np.abs(plain(frozen, image())[1] - wanted[1]).max() > 0.1


def test_tuned_norms_are_added_to_the_frozen_ones(dinov2):
    network, frozen = Dinov2((1,), tuned_norms=True), {"backbone": dinov2}
    shapes = jax.eval_shape(lambda: network.apply(frozen, image(), rngs={"params": KEY}, mutable="params")[1])
    params, by_hand = random_like(shapes), jax.tree.map(np.array, dinov2)
    assert sum(leaf.size for leaf in jax.tree.leaves(params)) == 12 * 2 * 2 * 384
    for name, changes in params["params"]["norms"].items():
        for part, change in changes.items():
            by_hand["weights"]["blocks"][name][part] += change
    assert_close(network.apply(frozen | params, image()), Dinov2((1,)).apply({"backbone": by_hand}, image()))


def test_adapted_layer_equals_plain():
    inputs = random_like([np.empty(shape) for shape in ((7, 5), (5, 6), (5, 2), (2, 6))])
    fast, plain = (
        jax.jit(jax.value_and_grad(lambda *x, f=f: (f(*x) ** 3).sum(), (0, 2, 3)))
        for f in (functools.partial(adapted_matmul, CpuOps()), lambda x, w, down, up: x @ w + x @ down @ up)
    )
    assert_close(fast(*inputs), plain(*inputs))


def test_vgg16_import_equals_a_plain_forward_pass(tmp_path, monkeypatch):
    indices = 0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28  # of torchvision's `features`
    widths = 3, 64, 64, 128, 128, 256, 256, 256, 512, 512, 512, 512, 512, 512
    rng, arrays = np.random.default_rng(0), {}
    pixels = rng.uniform(-1, 1, (1, 32, 32, 3)).astype(np.float32)
    x = (((pixels[0] + 1) / 2 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).transpose(2, 0, 1)
    for index, inputs, outputs in zip(indices, widths, widths[1:], strict=False):
        weight = rng.normal(0, (2 / 9 / inputs) ** 0.5, (outputs, inputs, 3, 3)).astype(np.float32)
        bias = rng.normal(0, 0.1, outputs).astype(np.float32)
        arrays |= {f"features.{index}.weight": weight, f"features.{index}.bias": bias}
        windows = np.lib.stride_tricks.sliding_window_view(
            np.pad(x, ((0, 0), (1, 1), (1, 1))), (3, 3), (1, 2)
        )
        x = np.maximum(np.einsum("oikl,ihwkl->ohw", weight, windows, optimize=True) + bias[:, None, None], 0)
        if index in (2, 7, 14, 21, 28):
            x = np.max([x[:, i::2, j::2] for i in (0, 1) for j in (0, 1)], axis=0)
    supply(monkeypatch, tmp_path, "timm/vgg16.tv_in1k", arrays)
    params = pretrained_vgg16()
    assert sum(leaf.size for leaf in jax.tree.leaves(params)) == 14_714_688
    assert_close(jax.jit(Vgg16(CpuOps()).apply)({"params": params}, pixels)[-1].ravel(), x.ravel())

    output, variables = jax.eval_shape(Mfcn().init_with_output, KEY, np.zeros((1, 64, 96, 3), np.float32))
    assert output.shape == (1, 64, 96, 2)
    assert jax.tree.map(np.shape, variables["params"]["vgg16"]) == jax.tree.map(np.shape, params)


def test_without_a_network_the_message_names_the_file_and_the_way_round(monkeypatch):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.delenv("MAGJAX_BACKBONES", raising=False)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(
        UsageError, match=r"DIR/facebook/dinov2-small/model\.safetensors.*MAGJAX_BACKBONES=DIR"
    ):
        pretrained_dinov2()


def test_another_models_file_is_refused(tmp_path, monkeypatch):
    supply(monkeypatch, tmp_path, "facebook/dinov2-small", {"other": np.zeros(3)})
    with pytest.raises(UsageError, match="does not hold the weights"):
        pretrained_dinov2()


def test_a_changed_backbone_gets_a_warning_and_the_hubs_none(dinov2, tmp_path, monkeypatch):
    monkeypatch.setattr("logging.Logger.warning", lambda _, *words: said.append(words[0] % words[1:]))
    said, (path, arrays) = [], read_weights(REPOSITORY)
    pretrained_dinov2()
    supply(monkeypatch, tmp_path, REPOSITORY, arrays | {"layernorm.bias": arrays["layernorm.bias"] + 1})
    pretrained_dinov2()
    shutil.copyfile(path, tmp_path / REPOSITORY / "model.safetensors")
    pretrained_dinov2()
    (line,) = said
    assert line.startswith(str(tmp_path)) and "scores may be wrong" in line


def test_the_backbone_is_fetched_at_its_pinned_revision(monkeypatch):
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, revision: revision)
    assert re.fullmatch("[0-9a-f]{40}", from_hub(REPOSITORY, "model.safetensors", ""))


def test_resnet50_equals_timm():
    try:
        params = pretrained_resnet(50)
    except UsageError as error:
        pytest.skip(str(error))
    wanted = np.load(Path(__file__).with_name("resnet50_reference.npz"))["features"]
    assert_close(jax.jit(ResNet50(ops=CpuOps()).apply)({"params": params}, image()), wanted)
    shapes = jax.eval_shape(ResNet50().init, jax.random.key(0), image())["params"]
    assert jax.tree.map(np.shape, shapes) == jax.tree.map(np.shape, params)
    assert sum(leaf.size for leaf in jax.tree.leaves(params)) == 23_508_032
