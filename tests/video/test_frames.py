import av
import numpy as np
import pytest

from input_pipeline.errors import BadFile
from input_pipeline.video.frames import Frames, write_video
from tests.video.scenes import RED, film, find_squares, scene

ONE = scene((20, 30, 50, RED))


def test_a_variable_frame_rate_keeps_true_times(tmp_path):
    times = [0, 0.04, 0.08, 0.5, 0.52, 1.9, 2]
    write_video(tmp_path / "a:b.mp4", ((time, ONE) for time in times))
    assert [time for time, _ in Frames(tmp_path / "a:b.mp4")] == pytest.approx(times, abs=1e-3)
    frames = Frames(tmp_path / "a:b.mp4", rate=5)
    assert [time for time, _ in frames] == pytest.approx([0, 0.5, 1.9, 2], abs=1e-3)
    assert frames.fault is None


def test_a_phone_video_tagged_90_degrees_is_upright(tmp_path):
    content = bytearray(film(tmp_path / "x.mp4", [np.ascontiguousarray(np.rot90(ONE))] * 3).read_bytes())
    matrix = content.index(b"tkhd") + 44
    clockwise = np.array([0, 1 << 16, 0, -1 << 16, 0, 0, 0, 0, 1 << 30], ">i4")
    content[matrix : matrix + 36] = clockwise.tobytes()
    (tmp_path / "x.mp4").write_bytes(content)
    for _, pixels in Frames(tmp_path / "x.mp4"):
        assert pixels.shape == ONE.shape
        assert np.abs(np.subtract(find_squares(pixels), [20, 30, 70, 80])).max() <= 1


@pytest.mark.parametrize(("name", "options"), [("x.mkv", {}), ("x.mp4", {"movflags": "faststart"})])
def test_a_cut_video_gives_its_start_and_says_where_it_stops(tmp_path, name, options):
    with av.open(tmp_path / name, "w", options=options) as video:
        stream = video.add_stream("mpeg4", 10, width=64, height=64)
        for pixels in np.random.default_rng(0).integers(256, size=(60, 64, 64, 3), dtype=np.uint8):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        video.mux(stream.encode())
    whole = Frames(tmp_path / name)
    assert (len(list(whole)), whole.fault) == (60, None)
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) // 2])
    frames = Frames(tmp_path / name)
    assert 10 < len(list(frames)) < 40
    assert name in frames.fault and "read up to" in frames.fault


@pytest.mark.parametrize(
    "content", [b"", b"<html>no video</html>", b"ffconcat version 1.0\nfile other.mp4\n"]
)
def test_what_is_no_video_is_named(tmp_path, monkeypatch, content):
    monkeypatch.chdir(tmp_path)
    film(tmp_path / "other.mp4", [ONE])
    (tmp_path / "x.mp4").write_bytes(content)
    with pytest.raises(BadFile, match=r"x\.mp4"):
        list(Frames("x.mp4"))


def test_frames_past_the_limit_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("input_pipeline.video.frames.MAX_FRAME_PIXELS", 1000)
    with pytest.raises(BadFile, match="limit"):
        list(Frames(film(tmp_path / "x.mp4", [ONE])))
