import re

import jax
import numpy as np
import pytest
from PIL import Image

from input_pipeline.media.video import write_video
from magjax.demo import sample_splice
from tests.support import ROOT, photo

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.usefixtures("dinov2", "registries")
def test_the_python_examples_run(tmp_path, monkeypatch, tiny_run):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("QNETJAX_FACE_MODEL", "cascade")
    _, spliced, mask = sample_splice()
    for name, pixels in {
        "photo.jpg": photo(),
        "forged/a.png": spliced[::2, ::2],
        "masks/a.png": mask[::2, ::2],
        "CASIA1/Sp/Sp_D_CND_A_pla0005_pla0023_0281.jpg": spliced[::8, ::8],
        "CASIA1/masks/Sp_D_CND_A_pla0005_pla0023_0281_gt.png": mask[::8, ::8],
        **{f"CASIA1/Au/Au_pla_000{n}.jpg": spliced[n::8, ::8] for n in range(9)},
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(name)
    write_video("clip.mp4", [(index / 5, photo()[:256, 96:352]) for index in range(3)])
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs/mine").symlink_to(tiny_run)
    names = {}
    for page in PAGES:
        for example in re.findall(r"```python\n(.*?)```", page.read_text(), re.S):
            exec(example, names)
    assert len(names["records"]) == 1
    assert names["found"].map.shape == (512, 512) and 0 <= names["faces"][0]["quality"] <= 1
    np.testing.assert_equal(jax.device_get(names["annotator"]), names["model"].params)
    assert len(names["verdict"]["tracks"]) == 1 and set(names["figures"]) >= {"mine", "red", "constant"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-").lower() for each in headings]
