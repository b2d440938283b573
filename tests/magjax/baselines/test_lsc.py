import jax
import numpy as np
import pytest
import safetensors.numpy
from PIL import ExifTags, Image

import magjax
from forensics_base.errors import UsageError
from forensics_core import networks
from forensics_core.backbones.resnet import ResNet18, pretrained_resnet
from forensics_core.config import load_config
from forensics_core.models import SavedModel
from input_pipeline.splices.baselines import common_tags
from magjax.baselines import tasks
from magjax.baselines.lsc import ConsistencyDetector, SelfConsistency, mean_shift
from magjax.main import main
from tests.magjax.baselines.tiny import TINY_LSC
from tests.support import assert_close, logged, photo, random_like

KEY = jax.random.key(0)
PATCHES = photo()[:96, 200:216].reshape(1, 2, 3, 16, 16, 3)


@pytest.fixture
def without_resnet(monkeypatch):
    """A patch's mean colour stands in for its features, since a ResNet is slow to compile."""
    monkeypatch.setattr(
        ResNet18, "__call__", lambda self, x: x.mean((1, 2)) * self.scope.param("gain", lambda _: np.ones(3))
    )


@pytest.fixture
def tiny(without_resnet):
    network = networks.build(SelfConsistency, load_config("lsc", TINY_LSC).network)
    return network, random_like(jax.eval_shape(network.init, KEY, PATCHES / 255)["params"])


@pytest.fixture
def cameras(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for index in range(7):
        exif = Image.Exif()
        exif.update({ExifTags.Base.Make: "Same", ExifTags.Base.Model: "AB"[index % 2]})
        exif.get_ifd(ExifTags.IFD.Exif).update({ExifTags.Base.ISOSpeedRatings: 100 * (1 + index // 4)})
        Image.fromarray(photo()[40 * index :][:12, :50]).save(folder / f"{index}.jpg", exif=exif)
    (folder / "empty.jpg").touch()
    return folder


def count(shapes):
    return sum(leaf.size for leaf in jax.tree.leaves(shapes))


def test_published_size():
    network = networks.build(SelfConsistency, load_config("lsc").network)
    params = jax.eval_shape(network.init, KEY, np.zeros((1, 2, 1, 2, 2, 3)))["params"]
    dense = (2048, 4096), (8192, 4096), (4096, 2048), (2048, 1024), (1024, 83), (83, 512), (512, 1)
    assert count(params) == 23_508_032 + sum((a + 1) * b for a, b in dense) == 76_076_692


def test_resnet18_imports_and_equals_its_plain_form(monkeypatch, tmp_path):
    rng, arrays = np.random.default_rng(0), {"layer4.1.conv2.weight": np.zeros(1, np.float32)}

    def unit(x, conv, norm, width, size, stride=1):
        kernel = arrays[f"{conv}.weight"] = rng.normal(0, 0.05, (width, len(x), size, size))
        parts = [f"{norm}.{part}" for part in ("weight", "bias", "running_mean", "running_var")]
        arrays.update({part: rng.uniform(0.5, 1, width) for part in parts})
        gain, bias, mean, variance = (arrays[part][:, None, None] for part in parts)
        y = np.einsum("cyxij,ocij->oyx", windows(x, size, stride), kernel)
        return (y - mean) / np.sqrt(variance + 1e-5) * gain + bias

    def windows(x, size, stride):
        padded = np.pad(x, [(0, 0)] + [(size // 2,) * 2] * 2)
        return np.lib.stride_tricks.sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride]

    image = PATCHES[0, 0, 0] / 255
    x = ((image - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).transpose(2, 0, 1)
    x = windows(unit(x, "conv1", "bn1", 64, 7, 2).clip(0), 3, 2).max((3, 4))
    for name, width, stride in ("1.0", 64, 1), ("1.1", 64, 1), ("2.0", 128, 2), ("2.1", 128, 1):
        y = unit(x, f"layer{name}.conv1", f"layer{name}.bn1", width, 3, stride).clip(0)
        y = unit(y, f"layer{name}.conv2", f"layer{name}.bn2", width, 3)
        x = x if stride == 1 else unit(x, *(f"layer{name}.downsample.{n}" for n in (0, 1)), width, 1, 2)
        x = (x + y).clip(0)
    monkeypatch.setenv("MAGJAX_BACKBONES", str(tmp_path))
    for depth in 18, 50:
        (folder := tmp_path / f"timm/resnet{depth}.a1_in1k").mkdir(parents=True)
        safetensors.numpy.save_file(arrays, folder / "model.safetensors")
    found = jax.jit(ResNet18(2).apply)({"params": pretrained_resnet(18, 2)}, 2 * image[None] - 1)
    assert_close(found[0], x.mean((1, 2)))
    assert count(jax.eval_shape(ResNet18().init, KEY, image[None, :2, :2])) == 11_176_512
    with pytest.raises(UsageError, match="does not hold"):
        pretrained_resnet(50)


def test_pairs_equal_dense_layers_on_joined_embeddings(tiny):
    network, p = tiny

    def dense(x, name):
        return x @ p[name]["kernel"] + p[name]["bias"]

    a, b = dense((PATCHES[0] / 255).mean((2, 3)) * p["resnet"]["gain"], "embedder")
    joined = np.array([[np.concatenate([one, other]) for other in b] for one in a])
    attributes = dense((joined @ np.vstack(p["pair_kernel"]) + p["pair_bias"]).clip(0), "dense_0")
    same = dense(dense(attributes, "verdict_0").clip(0), "verdict_1")[..., 0]
    assert_close(jax.jit(network.apply)({"params": p}, PATCHES / 255), (attributes[None], same[None]))


@pytest.mark.parametrize("tags", [0, 1])
def test_each_term_moves_only_its_layers(tiny, tags):
    network, params = tiny
    attributes = np.array([[[0, 1, 0, 0], [1, 1, 2, 1], [0, 0, 0, -1]]])[..., : 3 + tags]
    batch = {"patches": PATCHES, "photos": np.arange(3)[None], "attributes": attributes}
    gradients = jax.jit(jax.jacrev(lambda params: tasks.lsc_terms(network, params, batch)))(params)
    moved = {
        term: {name for name in params if any(map(np.any, jax.tree.leaves(found[name])))}
        for term, found in gradients.items()
    }
    last = {"verdict_0", "verdict_1"}
    assert moved == {"attributes": params.keys() - last, "same_photo": last if tags else set(params)}


def test_labels_and_their_balance():
    batch = {"photos": np.array([[7, 7, 8]]), "attributes": np.array([[[0, 4], [1, 4], [0, -1]]])}
    shared, known, same = tasks.pair_labels(batch)
    assert (same[0] == np.eye(3)).all()  # one photo, processed in two ways, is two pictures
    logits = np.random.default_rng(0).normal(size=shared.shape)
    first, agree = logits[0, ..., 0], np.array([[1, 0, 1], [0, 1, 0], [1, 0, 1]], bool)
    wanted = (np.log1p(np.exp(-first[agree])).mean() + np.log1p(np.exp(first[~agree])).mean()) / 2
    assert_close(jax.jit(tasks.balanced_pair_loss)(logits, shared, known), np.array([[wanted, 0]]))


def test_tags_must_be_common_and_vary():
    exifs = [{"Make": "X", "Model": "AB"[i % 2], "Time": str(i)} for i in range(10)]
    exifs += [{"Lens": lens, "Model": f"rare {i}"} for i, lens in enumerate("ccdd")]
    assert common_tags(exifs, 0.5, 80) == common_tags(exifs, 0, 1) == {"Model": {"A": 0, "B": 1}}
    assert list(common_tags(exifs, 0.25, 80)) == ["Model", "Lens"]


def test_mean_shift_equals_its_plain_form_and_ignores_the_minority():
    rng = np.random.default_rng(0)
    maps = np.vstack([rng.normal(0.9, 0.05, (30, 4)), rng.normal(0.1, 0.05, (10, 4))])
    reach = np.percentile([np.linalg.norm(a - b) for a in maps for b in maps], 10)

    def around(point):
        return [each for each in maps if np.linalg.norm(each - point) <= reach]

    points = list(maps)
    for _ in range(5):
        points = [np.mean(around(point), axis=0) for point in points]
    most = max(len(around(point)) for point in points)
    assert_close(mean_shift(maps), np.mean([point for point in points if len(around(point)) == most], axis=0))
    assert np.abs(mean_shift(maps) - 0.9).max() < 0.1
    assert_close(mean_shift(np.full((7, 3), 0.1)), np.full(3, 0.1))


@pytest.mark.parametrize("shape", [(90, 120), (120, 90), (900, 700)])
def test_the_smaller_region_is_the_splice(shape):
    config = load_config("lsc", TINY_LSC).to_dict()
    detector = ConsistencyDetector(SavedModel(config, {}, 0, {}))
    detector.consistency_maps = lambda x: 1 - np.abs(np.subtract.outer(*[x.mean((1, 2, 3)) / 255] * 2))
    pixels = np.zeros((*shape, 3), np.uint8)
    assert not detector(pixels).map.any()
    pixels[: shape[0] // 2, shape[1] // 2 :] = 255
    for each in pixels, 255 - pixels:
        found = detector(each)
        assert np.mean((found.map > 0.5) == pixels[..., 0] // 255) > 0.95 and abs(found.score - 0.25) < 0.03


def test_it_says_when_only_the_same_image_variant_can_train(tmp_path, caplog):
    Image.fromarray(photo()[:20, :20]).save(tmp_path / "a.png")
    assert tasks._open_patches(load_config("lsc", {"data.photos": tmp_path}).data, 80)[2] == ()
    assert "0 of 1 photos have EXIF" in caplog.text and '"same image" variant' in caplog.text


@pytest.mark.usefixtures("without_resnet")
def test_it_trains_on_exif_and_its_export_detects(cameras, tmp_path):
    magjax.train(load_config("lsc", TINY_LSC | {"data.photos": cameras}), tmp_path / "run")
    assert {"loss_attributes", "loss_same_photo", "validation_accuracy"} < logged(tmp_path / "run")[-1].keys()
    magjax.export(tmp_path / "run", tmp_path / "model")
    facts = SavedModel.read(tmp_path / "model", ["lsc"]).facts
    assert facts == {"variant": "exif", "exif_tags": ["ISOSpeedRatings", "Model"]}
    model = magjax.load_model(tmp_path / "model")
    for shape in (37, 51), (1, 1), (3, 400):
        assert model(photo()[: shape[0], : shape[1]]).map.shape == shape


@pytest.mark.parametrize("flag", ["data.group=1", "network.depth=34", "inference.patches=1"])
def test_refusals(flag, refused, tmp_path):
    assert flag.split("=")[0] in refused("--config=lsc", f"--config.{flag}", f"--workdir={tmp_path}")


def test_without_photos_it_names_the_key_and_offers_the_samples(tmp_path, capsys):
    assert main(["--config=lsc", f"--workdir={tmp_path}"]) == 2
    said = capsys.readouterr().err
    assert "--config.data.photos" in said and "--config.data.samples=true" in said.splitlines()[-1]
