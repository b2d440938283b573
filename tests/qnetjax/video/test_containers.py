"""Videos as a player shows them: streams, clocks, colours, animations and files that were cut off."""

from fractions import Fraction

import av
import numpy as np
import pytest
from av.stream import Disposition
from PIL import Image

from forensics_base.errors import BadFile
from input_pipeline.faces.tracking import follow
from input_pipeline.media.images import encode, is_photo, read_photo
from input_pipeline.media.video import Frames, write_video
from tests.qnetjax.video.scenes import RED, find_squares, scene

NOISE = np.random.default_rng(0).integers(256, size=(50, 48, 64, 3), dtype=np.uint8)
COLOURS = np.uint8([[200, 60, 50], [60, 170, 80], [50, 70, 190], [128, 128, 128]])
PATCHES = np.tile(COLOURS.repeat(16, 0), (32, 1, 1))


def write(path, frames, codec="libx264", first=0, options=None, sound=0, **settings):
    """At 25 frames a second, from arrays or from frames that are converted already."""
    frames = [av.VideoFrame.from_ndarray(each) if isinstance(each, np.ndarray) else each for each in frames]
    with av.open(path, "w", options=options) as video:
        stream = video.add_stream(codec, 25, width=frames[0].width, height=frames[0].height)
        for name, value in settings.items():
            setattr(stream.codec_context, name, value)
        if sound:
            track = video.add_stream(
                "mp2" if path.suffix in (".avi", ".mpg") else "aac", 32000, layout="mono"
            )
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 32000 * sound), "f"), "fltp", "mono")
            silence.sample_rate, silence.pts = 32000, 0
            video.mux([*track.encode(silence), *track.encode()])
        for index, frame in enumerate(frames):
            frame.pts, frame.time_base = first * 25 + index, Fraction(1, 25)
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
    return path


def first_frame(path):
    return next(iter(Frames(path)))[1].astype(int)


def read(path):
    frames = Frames(path)
    return [time for time, _ in frames], frames.fault


def two_seconds(name):
    """A program stream stamps packets, not frames, so FFmpeg may place a frame one late."""
    return pytest.approx(np.arange(50) / 25, abs=0.041 if name == "x.mpg" else 1e-3)


CONTAINERS = [
    ("x.avi", "mpeg4", None),
    ("x.mkv", "libx264", None),
    ("x.webm", "libvpx", None),
    ("x.webm", "libvpx", {"live": "1"}),
    ("x.mp4", "libx264", {"movflags": "faststart"}),
    ("x.mp4", "libx264", {"movflags": "empty_moov", "frag_duration": "400000"}),
    ("x.ts", "libx264", None),
    ("x.m2ts", "libx264", None),
    ("x.mpg", "mpeg2video", None),
    ("x.flv", "libx264", None),
    ("x.wmv", "wmv2", None),
    ("x.ogv", "libvpx", {"page_duration": "200000"}),
]


@pytest.mark.parametrize(("name", "codec", "options"), CONTAINERS)
def test_a_cut_is_noticed_in_any_container(tmp_path, name, codec, options):
    path = write(tmp_path / name, NOISE, codec, options=options)
    assert read(path) == (two_seconds(name), None)
    content = path.read_bytes()
    for share in 0.7, 0.95:
        path.write_bytes(content[: int(len(content) * share)])
        times, fault = read(path)
        assert len(times) > 5 and "read up to" in fault


@pytest.mark.parametrize(
    ("name", "codec", "options"), [c for c in CONTAINERS if c[1] not in ("libvpx", "wmv2")]
)
def test_a_longer_sound_track_is_no_cut(tmp_path, name, codec, options):
    times, fault = read(write(tmp_path / name, NOISE[:25], codec, options=options, sound=3))
    assert (len(times), fault) == (25, None)


@pytest.mark.parametrize(
    ("name", "codec", "options"), [c for c in CONTAINERS if c[0][2:] not in ("avi", "ogv")]
)
@pytest.mark.parametrize("first", [1, 7 * 3600])
def test_a_clock_may_start_late(tmp_path, name, codec, options, first):
    path = write(tmp_path / name, NOISE, codec, first, options)
    assert read(path) == (two_seconds(name), None)


def test_a_cut_between_packets_and_a_lost_index_are_named(tmp_path):
    path = write(tmp_path / "x.ts", NOISE)
    path.write_bytes(path.read_bytes()[: 188 * 206])
    assert "cut short" in read(path)[1]
    path = write(tmp_path / "x.mp4", NOISE)
    path.write_bytes(path.read_bytes()[:20_000])
    with pytest.raises(BadFile, match="cut short"):
        read(path)


@pytest.mark.parametrize("starts", [(0, 7 * 3600), (3600, 0)])
def test_a_broadcast_clock_may_jump(tmp_path, starts):
    parts = [write(tmp_path / "part.ts", NOISE[:10], first=first).read_bytes() for first in starts]
    (tmp_path / "x.ts").write_bytes(b"".join(parts))
    assert read(tmp_path / "x.ts") == (pytest.approx(np.arange(20) / 25, abs=1e-3), None)


@pytest.mark.parametrize(("name", "other"), [("x.mp4", Disposition.attached_pic), ("x.mkv", Disposition(0))])
def test_the_stream_is_the_one_that_a_player_shows(tmp_path, name, other):
    with av.open(tmp_path / name, "w") as video:
        first = video.add_stream("mjpeg", 25, width=64, height=48, pix_fmt="yuvj420p")
        second = video.add_stream("libx264", 25, width=64, height=32)
        first.disposition, second.disposition = other.value, Disposition.default.value
        for stream, frames in (first, NOISE[: 1 if other else 5]), (second, [PATCHES] * 5):
            for pixels in frames:
                video.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
            video.mux(stream.encode())
    assert read(tmp_path / name) == (pytest.approx(np.arange(5) / 25), None)
    assert first_frame(tmp_path / name).shape == PATCHES.shape


def planes(signal, red, blue, full, bits):
    """Y'CbCr by the standards' formula, from R'G'B' in [0, 1] and the weights of red and blue."""
    luma = signal @ [red, 1 - red - blue, blue]
    chroma = (signal[..., 2] - luma) / (2 - 2 * blue), (signal[..., 0] - luma) / (2 - 2 * red)
    levels = [255 * luma if full else 16 + 219 * luma] + [
        128 + (255 if full else 224) * each for each in chroma
    ]
    frame = av.VideoFrame(*signal.shape[1::-1], "yuv444p" if bits == 8 else "yuv444p10le")
    for plane, values in zip(frame.planes, levels, strict=True):
        plane.update((values * 2 ** (bits - 8)).round().astype("u1" if bits == 8 else "<u2").tobytes())
    return frame


@pytest.mark.parametrize(
    ("matrix", "weights"), [(1, (0.2126, 0.0722)), (6, (0.299, 0.114)), (9, (0.2627, 0.0593))]
)
@pytest.mark.parametrize("full", [False, True])
def test_the_colour_matrix_and_range_are_followed(tmp_path, matrix, weights, full):
    frame = planes(PATCHES / 255, *weights, full, 8)
    tags = {"colorspace": matrix, "color_range": 1 + full}
    path = write(tmp_path / "x.mkv", [frame], "ffv1", pix_fmt="yuv444p", **tags)
    assert np.abs(first_frame(path) - PATCHES).max() <= 2


def hdr(nits, transfer):
    """BT.2100's signal for linear BT.709 light."""
    light = nits @ np.transpose(
        [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
    )
    if transfer == 16:
        power = (light / 10_000) ** 0.1593017578125
        return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    seen = light / 1000 * (light @ [0.2627, 0.6780, 0.0593] / 1000)[..., None] ** (-1 / 6)
    bright = 0.17883277 * np.log(np.maximum(12 * seen, 1) - 0.28466892) + 0.55991073
    return np.where(seen <= 1 / 12, np.sqrt(3 * seen), bright)


@pytest.mark.parametrize("transfer", [16, 18])
def test_hdr_is_shown_as_the_ordinary_picture(tmp_path, transfer):
    nits = 203 * ((PATCHES / 255 + 0.055) / 1.055) ** 2.4
    nits[0, :3] = [[203], [400], [1000]]
    frame = planes(hdr(nits, transfer), 0.2627, 0.0593, False, 10)
    tags = {"colorspace": 9, "color_range": 1, "color_primaries": 9, "color_trc": transfer}
    shown = first_frame(write(tmp_path / "x.mkv", [frame], "ffv1", pix_fmt="yuv444p10le", **tags))
    assert np.abs(shown - PATCHES)[1:].max() <= 2
    assert 230 < shown[0, 0, 1] < shown[0, 1, 1] < shown[0, 2, 1]  # highlights are not clipped

    tags = {"transfer_characteristics": transfer, "color_primaries": 9, "matrix_coefficients": 9}
    still = encode((255 * hdr(nits, transfer)).round().astype("u1"), "HEIF", quality=-1, chroma=444, **tags)
    assert np.abs(read_photo(still).pixels - shown).mean() < 3


@pytest.mark.parametrize(
    ("name", "codec", "format"),
    [
        ("x.mov", "qtrle", "argb"),
        ("x.mov", "prores_ks", "yuva444p10le"),
        ("x.webm", "libvpx-vp9", "yuva420p"),
    ],
)
def test_a_transparent_video_is_laid_on_white(tmp_path, name, codec, format):
    pixels = np.dstack([PATCHES, np.full((32, 64), 255, np.uint8)])
    pixels[:, :16, 3] = 0
    path = write(tmp_path / name, [av.VideoFrame.from_ndarray(pixels, "rgba")] * 2, codec, pix_fmt=format)
    assert np.abs(first_frame(path)[16, 8::16] - [[255] * 3, *COLOURS[1:]]).max() <= 4
    assert read(path) == (pytest.approx([0, 0.04]), None)


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP", "AVIF"])
def test_an_animation_is_a_video_with_its_own_times(tmp_path, format):
    pictures, path = [np.roll(PATCHES, 16 * step, 1) for step in range(4)], tmp_path / "x.jpg"
    later = [Image.fromarray(each) for each in pictures[1:]]
    content = encode(pictures[0], format, save_all=True, append_images=later, duration=[40, 500, 120, 50])
    path.write_bytes(content)
    assert not is_photo(path) and read(path) == (pytest.approx([0, 0.04, 0.54, 0.66]), None)
    for (_, pixels), wanted in zip(Frames(path), pictures, strict=True):
        assert np.abs(pixels - wanted.astype(int)).mean() < 5
    path.write_bytes(content[:-40])
    try:
        # FFmpeg decodes an animated WebP from PyAV 19 on.
        assert ("is damaged at" if format == "WEBP" else "read up to") in read(path)[1]
    except BadFile:
        assert format in ("WEBP", "AVIF")  # their libraries open only whole files


def test_a_wrong_ending_does_no_harm(tmp_path):
    (tmp_path / "photo.mp4").write_bytes(encode(PATCHES, "PNG"))
    assert is_photo(tmp_path / "photo.mp4") and (first_frame(tmp_path / "photo.mp4") == PATCHES).all()
    for name, codec in ("x.mp4", "libx264"), ("x.ts", "libx264"), ("x.m2v", "mpeg2video"):
        path = write(tmp_path / name, NOISE[:9], codec).rename(tmp_path / "video.jpg")
        assert not is_photo(path) and len(read(path)[0]) == 9
        with pytest.raises(BadFile, match="qnetjax detect"):
            read_photo(path)


def test_a_copy_keeps_the_shape_through_a_change_of_size_and_names_its_colours(tmp_path):
    wide = scene((20, 30, 50, RED))
    write_video(tmp_path / "x.mp4", [(0, wide), (1, wide[:80, :80])])
    boxes = [find_squares(pixels)[0] for _, pixels in Frames(tmp_path / "x.mp4")]
    assert np.abs(np.subtract(boxes, [[20, 30, 70, 80], [120, 60, 220, 160]])).max() <= 2
    write_video(tmp_path / "x.mp4", [(0, PATCHES)], quality=1)
    assert np.abs(first_frame(tmp_path / "x.mp4")[16, 8::16] - COLOURS).max() <= 3
    with av.open(tmp_path / "x.mp4") as video:
        frame = next(video.decode())
    assert (frame.colorspace, frame.color_range, frame.color_primaries, frame.color_trc) == (6, 1, 1, 1)


def test_a_person_is_followed_through_a_change_of_resolution():
    small = scene((200, 60, 50, RED))
    frames = [(0, small), (0.2, small), (0.4, small.repeat(2, 0).repeat(2, 1)), (0.6, small)]
    assert [sighting.track for sighting in follow(frames, find_squares)] == [1] * 4
