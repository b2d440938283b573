import threading

import pytest

import qnetjax
from qnetjax.people import in_background
from tests.magjax.commands.test_detect import Page
from tests.magjax_check.conftest import Redness, red_faces, squares  # noqa: F401
from tests.qnetjax.video.scenes import BLUE, GREEN, RED, film, scene


def detect(tmp_path, frames):
    """Returns each person's stretches, and the report's text."""
    (result,) = qnetjax.detect(film(tmp_path / "x.mp4", frames, 5), tmp_path / "out")
    assert [track["id"] for track in result["tracks"]] == list(range(1, len(result["tracks"]) + 1))
    assert sum(track["attention"] for track in result["tracks"]) == pytest.approx(1, abs=1e-3)
    spans = [[(each["start"], each["end"]) for each in track["stretches"]] for track in result["tracks"]]
    return spans, Page(tmp_path / "out").text


@pytest.fixture
def sudden_changes(monkeypatch, red_faces):  # noqa: F811
    """The tracker takes a face of another colour for someone else's, as it does a real swap."""

    def differs(one, other):
        return one[12, 12].argmax() != other[12, 12].argmax()

    monkeypatch.setattr("input_pipeline.faces.tracking._is_another_face", differs)


@pytest.mark.usefixtures("sudden_changes")
def test_every_swap_is_named_in_order_of_time_and_a_person_stays_one(tmp_path):
    def frame(second):
        first = RED if 7 <= second < 9 else GREEN
        middle = RED if 2 <= second < 5 or second >= 11 else GREEN
        return scene((10, 40, 70, first), (120, 40, 60, middle), (230, 40, 50, BLUE))

    spans, text = detect(tmp_path, [frame(index / 5) for index in range(65)])
    assert spans == [[(7, 8.8)], [(2, 4.8), (11, 12.8)], []]
    assert (
        "Face 2 of 3 looks swapped from 0:02.0 to 0:04.8. Face 1 of 3 looks swapped from 0:07.0 to 0:08.8. "
        "Face 2 of 3 looks swapped from 0:11.0 to 0:12.8."
    ) in text


@pytest.mark.usefixtures("sudden_changes")
@pytest.mark.parametrize("change", ["a cut", "another place", "a long gap"])
def test_who_does_not_follow_on_in_one_place_is_someone_else(tmp_path, change):
    after = scene((200 if change == "another place" else 50, 50, 40, RED), ground=100 * (change == "a cut"))
    if change == "a cut":
        after[:, 150:] = 160
    gap = [scene()] * 12 * (change == "a long gap")
    spans, text = detect(tmp_path, [scene((50, 50, 40, GREEN))] * 7 + gap + [after] * 7)
    assert list(map(len, spans)) == [0, 1] and "Face 2 of 2 looks swapped" in text


@pytest.mark.usefixtures("sudden_changes")
def test_people_who_appear_together_are_numbered_from_the_left(tmp_path):
    frame = scene((10, 40, 50, GREEN), (120, 40, 70, RED), (230, 40, 60, BLUE))
    spans, text = detect(tmp_path, [frame] * 10)
    assert list(map(len, spans)) == [0, 1, 0] and "Face 2 of 3 looks swapped" in text


@pytest.mark.usefixtures("red_faces")
def test_skimming_judges_one_face_in_four_and_all_of_a_suspect_window(tmp_path, monkeypatch):
    clip = film(
        tmp_path / "x.mp4", [scene((50, 40, 70, RED if 21 <= i < 32 else GREEN)) for i in range(60)], 5
    )
    monkeypatch.setattr("input_pipeline.faces.tracking._is_another_face", lambda *_: False)
    (full,) = qnetjax.detect(clip, tmp_path / "full")
    counts, pool = [], Redness.pool
    monkeypatch.setattr(Redness, "skims", True)
    monkeypatch.setattr(Redness, "pool", lambda self, faces: counts.append(len(faces)) or pool(self, faces))
    (quick,) = qnetjax.detect(clip, tmp_path / "quick")
    assert counts == [4] + [1] * 8 + [4] * 3 + [1] * 6
    assert quick["tracks"][0]["stretches"] == full["tracks"][0]["stretches"] != []
    assert quick["score"] == pytest.approx(full["score"], abs=0.01)


def test_calls_are_made_in_order_and_few_wait():
    done, behind = [], []
    with in_background() as later:
        for number in range(500):
            later(done.append, number)
            behind.append(number - len(done))
    assert done == list(range(500)) and max(behind) <= 32


def test_a_calls_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError), in_background() as later:
        later(divmod, 1, 0)


def test_an_interrupt_leaves_no_thread_behind():
    threads = []
    with pytest.raises(KeyboardInterrupt), in_background() as later:
        started = threading.Event()
        later(lambda: (threads.append(threading.current_thread()), started.set()))
        started.wait()
        raise KeyboardInterrupt
    assert threads != [threading.current_thread()] and not threads[0].is_alive()
