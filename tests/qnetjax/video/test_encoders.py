import json
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
import pytest
import safetensors.numpy

import magjax
import qnetjax
from forensics_base.errors import UsageError
from forensics_core.fast_cpu import CpuOps
from input_pipeline.faces.crops import Face
from input_pipeline.faces.self_blends import Filming, real_and_warped, warped
from qnetjax.baselines import XceptionEncoder
from qnetjax.train_detector import BagModel, pretrained_variables
from qnetjax.video_networks import ENCODERS, build_aggregator, build_encoder, encoder_inputs
from tests.qnetjax.video.record_references import C3D_NARROWING, FILE, INPUTS, inputs, random_state
from tests.support import assert_close, random_like

REFERENCES = np.load(FILE)
QUICKLY = {"xla_backend_optimization_level": 0}


def published(kind, folder, only=""):
    """A file of random weights, laid out as the published one."""
    arrays = random_state(json.loads(REFERENCES[f"{kind}_shapes"].item()))
    safetensors.numpy.save_file(
        {k: v for k, v in arrays.items() if k.startswith(only)}, folder / "w.safetensors"
    )
    return str(folder / "w.safetensors")


@pytest.mark.parametrize(
    ("name", "size", "features", "count"),
    [
        ("xception", 299, 2048, 20_806_952),  # timm's, without the classifier
        ("patch_forensics", 299, 37 * 37, 190_816 + 2 * 257),
        ("fwa", 224, 2048, 23_508_032),
        ("c3d", 112, 4096, 27_655_936 + 8193 * 4096 + 4097 * 4096),
        ("i3d", 224, 1024, 12_287_264),
    ],
)
def test_each_config_has_its_published_size(name, size, features, count):
    config = qnetjax.load_config(name)
    encoder, track = (
        build_encoder(config.encoder),
        jax.ShapeDtypeStruct((config.data.frames, size, size, 3), "u1"),
    )
    x, shapes = jax.eval_shape(
        lambda x: encoder.init_with_output(jax.random.key(0), encoder_inputs(encoder, x)), track
    )
    assert (config.data.size, x.shape) == (size, (1, features))
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes["params"])) == count


def test_xception_computes_its_blocks_twice_on_a_cpu_for_the_same_gradients_and_statistics():
    plain, faces = XceptionEncoder(blocks=1, narrowing=16), random_like(np.empty((3, 33, 33, 3)), scale=1)
    variables = random_like(jax.eval_shape(plain.init, jax.random.key(0), faces), scale=0.5)

    def loss(params, encoder):
        x, statistics = encoder.apply(variables | {"params": params}, faces, True, mutable="batch_stats")
        return (x**2).sum(), statistics

    gradient = jax.jit(jax.grad(loss, has_aux=True), static_argnums=1)
    found, wanted = (gradient(variables["params"], each) for each in (plain.clone(ops=CpuOps()), plain))
    assert_close(found, wanted, 1e-3)


@pytest.mark.parametrize("kind", INPUTS)
def test_imported_weights_give_pytorchs_features(kind, tmp_path):
    encoder, x = (
        build_encoder({"kind": kind, "narrowing": C3D_NARROWING if kind == "c3d" else 1}),
        INPUTS[kind],
    )
    variables = pretrained_variables(encoder, published(kind, tmp_path), x.shape[-2], 16)
    assert_close(jax.jit(encoder.apply, compiler_options=QUICKLY)(variables, x), REFERENCES[kind])
    assert (REFERENCES[kind] > 0).mean() > 0.3


@pytest.mark.parametrize(
    "kind", ["resnet50", "resnet18", "dinov2", "xception", "mesonet", "patch_forensics", "c3d", "i3d"]
)
def test_every_layer_of_a_built_encoder_has_the_devices_operations(kind, request):
    def record(call, arguments, options, context):
        if hasattr(context.module, "ops"):
            used.append(context.module.ops)
        return call(*arguments, **options)

    used, encoder = [], build_encoder({"kind": kind, "blocks": 1}, "bfloat16")
    frozen = {"backbone": {"dinov2": request.getfixturevalue("dinov2")}} if kind == "dinov2" else {}
    example = {"faces": np.zeros((1, 2, 56, 56, 3), np.uint8)}
    model = BagModel(encoder, build_aggregator({"kind": "plain"}))
    with nn.intercept_methods(record):
        jax.eval_shape(model.init, jax.random.key(0), frozen, example)
    assert len(used) > 1 and set(used) == {CpuOps("bfloat16")}


def test_i3ds_training_pass_gives_each_track_a_logit_and_moves_every_statistic():
    config = qnetjax.load_config("i3d", {"encoder.blocks": 1})
    detector = BagModel(build_encoder(config.encoder), build_aggregator(config.aggregator))
    batch = {
        "faces": np.zeros((2, 3, 4, 32, 32, 3), "u1"),
        "seen": np.ones((2, 3, 4), bool),
        "index": np.arange(2),
    }
    weights = jax.eval_shape(detector.init, jax.random.key(0), {}, {"faces": batch["faces"][0]})
    logits, _, stats = jax.eval_shape(lambda weights: detector.train(weights, {}, batch, 0, None), weights)
    assert logits.tracks.shape == (2, 3)
    assert jax.tree.structure(stats) == jax.tree.structure(weights["batch_stats"])


def test_patch_forensics_classifies_each_patch_of_timms_second_block(tmp_path):
    encoder, kernel = ENCODERS["patch_forensics"](), inputs(256)[0, :, :2]
    variables = pretrained_variables(encoder, published("xception", tmp_path), 43, 1)
    variables["params"]["classifier"] = {"kernel": kernel, "bias": np.zeros(2)}
    found = jax.jit(encoder.apply, compiler_options=QUICKLY)(variables, INPUTS["xception"])
    assert_close(found, (REFERENCES["block2"] @ kernel @ [-1, 1]).reshape(1, -1))


def test_weights_that_do_not_fit_are_refused_with_the_cause(tmp_path):
    path, narrow = published("c3d", tmp_path, only="conv"), ENCODERS["c3d"](narrowing=C3D_NARROWING)
    (tmp_path / "w.pth").write_bytes(b"PK\3\4")
    for encoder, file, cause in (
        (narrow, path, r"needs fc6\.bias .* lacks it"),
        (ENCODERS["c3d"](), path, r"conv1a_conv\.bias of the shape \(64,\), .* has \(4,\)"),
        (narrow, str(tmp_path / "w.pth"), "is a pickle"),
        (ENCODERS["mesonet"](), path, "no submodule named trunk"),
    ):
        with pytest.raises(UsageError, match=cause):
            pretrained_variables(encoder, file, 48, 16)


@pytest.mark.usefixtures("dinov2")
def test_a_face_encoder_takes_the_adapters_of_a_splice_detector():
    path = str(Path(magjax.__file__).parent / "shipped/weights.safetensors")
    encoder, stored = ENCODERS["dinov2"](blocks=2, tuned_norms=True), safetensors.numpy.load_file(path)
    taken = pretrained_variables(encoder, path, 56, 1)["params"]["dinov2"]
    assert not any(change.any() for change in jax.tree.leaves(taken.pop("norms")))
    assert len(taken) == 2 * (1 + 2 * 4)  # two factors for the patches, and for four layers in each block
    for name, factor in taken.items():
        np.testing.assert_array_equal(factor, stored[f"annotator/dinov2/{name}"])
    with pytest.raises(
        UsageError, match=r"needs block1_expand_down of the shape \(384, 4\), .* has \(384, 16\)"
    ):
        pretrained_variables(encoder.clone(rank=4), path, 56, 1)
    for folder, cause in ("video_base", "has tuned norms"), ("quality", "holds no adapters"):
        other = Path(qnetjax.__file__).parent / "shipped" / folder / "weights.safetensors"
        with pytest.raises(UsageError, match=cause):
            pretrained_variables(encoder.clone(tuned_norms=False), str(other), 56, 1)


@pytest.mark.parametrize("padding", ["VALID", "SAME"])
def test_max_pool_equals_flaxs(padding):
    fast, plain = (
        jax.jit(
            jax.value_and_grad(lambda x, f=f: (f(x, (3, 2), (2, 1), padding) ** 3).sum()),
            compiler_options=QUICKLY,
        )
        for f in (CpuOps().max_pool, nn.max_pool)
    )
    assert_close(fast(inputs(8, 5)), plain(inputs(8, 5)))


def test_fwa_blurs_the_face_and_nothing_else():
    noise = np.random.default_rng(0).integers(256, size=(200, 200, 3), dtype=np.uint8)
    face = Face(None, noise, (0.25, 0.25, 0.75, 0.75))
    square, polygon = (warped(face, 64, each) for each in (False, True))
    changed = [(each != noise).any(-1) for each in (square, polygon)]
    assert changed[0].sum() == changed[0][75:140, 60:140].sum() == 65 * 80
    assert 0.5 < changed[1].sum() / changed[0].sum() < 0.8 and not (changed[1] & ~changed[0]).any()
    assert square[changed[0]].std() < noise.std() / 3
    real, fake = real_and_warped([face] * 2, Filming(64), np.random.default_rng(0))
    assert (real[:, :8] == fake[:, :8]).all() and (real[:, 32] != fake[:, 32]).any()
