import av
import numpy as np
import pytest

from forensics_base.errors import BadFile
from input_pipeline.media.video import Frames, write_video
from tests.qnetjax.video.scenes import RED, film, find_squares, scene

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
    monkeypatch.setattr("input_pipeline.media.video.MAX_FRAME_PIXELS", 1000)
    with pytest.raises(BadFile, match="limit"):
        list(Frames(film(tmp_path / "x.mp4", [ONE])))


def write_clip(path, title="", **display):
    """Two seconds of a picture whose top left corner is white."""
    pixels = np.zeros((32, 64, 3), np.uint8)
    pixels[:16, :16] = 255
    with av.open(path, "w") as video:
        video.metadata["title"] = title
        stream = video.add_stream("libx264", 10, width=64, height=32)
        if display:
            stream.set_display_rotation(**display)
        for _ in range(20):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        video.mux(stream.encode())
    return pixels


def test_recordings_that_were_joined_are_read_to_the_end(tmp_path):
    write_clip(tmp_path / "a.ts")
    (tmp_path / "joined.ts").write_bytes((tmp_path / "a.ts").read_bytes() * 2)
    frames = Frames(tmp_path / "joined.ts", 5)
    assert [time for time, _ in frames] == pytest.approx(np.arange(20) / 5) and frames.fault is None


def test_a_title_that_is_not_utf8_does_no_harm(tmp_path):
    write_clip(tmp_path / "a.mkv", "cafX")
    (tmp_path / "a.mkv").write_bytes((tmp_path / "a.mkv").read_bytes().replace(b"cafX", b"caf\xe9"))
    assert len(list(Frames(tmp_path / "a.mkv"))) == 20


@pytest.mark.parametrize(("flip", "axis"), [("hflip", 1), ("vflip", 0)])
def test_a_mirrored_video_is_shown_mirrored(tmp_path, flip, axis):
    pixels = write_clip(tmp_path / "a.mp4", degrees=0, **{flip: True})
    assert np.abs(next(iter(Frames(tmp_path / "a.mp4")))[1] - np.flip(pixels, axis).astype(int)).mean() < 5


def test_a_damaged_frame_does_not_cost_the_later_ones(tmp_path):
    path = film(tmp_path / "x.mp4", [ONE] * 30)
    with av.open(path) as video:
        start = [packet.pos for packet in video.demux()][6]
    content = bytearray(path.read_bytes())
    content[start : start + 4] = b"\xff" * 4
    path.write_bytes(content)
    frames = Frames(path)
    assert len(list(frames)) == 29 and "x.mp4 is damaged at 0.5 s" in frames.fault
