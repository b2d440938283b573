import numpy as np
import pytest

from qnetjax.video_model import VideoModel
from tests.qnetjax.video.conftest import squares  # noqa: F401


class Redness(VideoModel):
    """Has no networks: a red face is a swapped one."""

    window, rate, over_windows, calibration, _margin = 4, 5, "mean", None, 1.3

    def __init__(self, _):
        pass

    def pool(self, faces):
        return np.mean([face[len(face) // 2, len(face) // 2] for face in faces], 0) / 255

    def pool_each(self, faces):
        return [self.pool([face]) for face in faces]

    def decide(self, ys):
        scores = [float(y[0]) for y in ys]
        return max(scores), scores, [1 / len(ys)] * len(ys)


@pytest.fixture(scope="module")
def red_faces(squares):  # noqa: F811
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("qnetjax.checks.video_model_of", Redness)
        yield
