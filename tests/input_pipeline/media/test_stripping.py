import io

import av
import numpy as np
import pytest
from PIL import Image, ImageCms
from PIL.ExifTags import Base

from forensics_base.errors import BadFile
from input_pipeline.media.images import read_photo, read_upright
from input_pipeline.media.stripping import strip_jpeg, strip_video
from input_pipeline.media.video import Frames
from tests.forensics_core.provenance.files import JPEG, PIXELS, exif, video, with_segments

SECRET = b"Jane Roe"


def saved(mode="RGB", format="JPEG", **options):
    file = io.BytesIO()
    Image.fromarray(PIXELS).convert(mode).save(file, format, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"progressive": True},
        {"restart_marker_blocks": 1},
        {"keep_rgb": True},
        {"mode": "CMYK"},
        {"mode": "L"},
        {"format": "MPO", "save_all": True, "append_images": [Image.new("RGB", (8, 8))]},
    ],
)
def test_a_stripped_jpeg_looks_the_same_and_holds_nothing_else(options):
    content = saved(exif=exif({Base.Artist: SECRET, Base.Orientation: 6}), xmp=SECRET, **options)
    content = with_segments(*((marker, SECRET) for marker in (*range(0xE0, 0xF0), 0xFE)), jpeg=content)
    last_scan = content.rindex(b"\xff\xda")
    content = content[:last_scan] + b"\xff\xfe\0\x0a" + SECRET + content[last_scan:] + SECRET + JPEG
    clean = strip_jpeg(content, read_photo(content).orientation)
    assert SECRET not in clean and clean.count(b"\xff\xd8") == 1
    assert dict(Image.open(io.BytesIO(clean)).getexif()) == {Base.Orientation: 6}
    np.testing.assert_array_equal(read_upright(clean), read_upright(content))


def test_a_colour_profile_keeps_its_colours_and_loses_its_words():
    plain = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = plain.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    clean = Image.open(io.BytesIO(strip_jpeg(saved(icc_profile=swapped), 1)))
    name = "sRGB".encode("utf-16-be")
    assert name in swapped and name not in clean.info["icc_profile"]
    shown = ImageCms.profileToProfile(clean, io.BytesIO(clean.info["icc_profile"]), io.BytesIO(plain))
    assert np.abs(np.int16(shown) - np.asarray(clean)[..., ::-1]).max() <= 1


def test_a_missing_end_marker_is_added_and_another_format_refused():
    assert strip_jpeg(JPEG[:-2], 1) == JPEG
    with pytest.raises(BadFile):
        strip_jpeg(saved(format="PNG"), 1)


def test_a_stripped_video_keeps_its_frames_rotation_and_sound(tmp_path):
    source, target = tmp_path / "in.mp4", tmp_path / "out.mp4"
    with av.open(source, "w") as clip:
        clip.metadata.update(title=SECRET.decode(), location="-12.3456-023.4567/")
        picture, sound = clip.add_stream("libx264", 10, width=64, height=48), clip.add_stream("aac", 8000)
        picture.metadata["handler_name"] = sound.metadata["handler_name"] = SECRET.decode()
        for index in range(8):
            clip.mux(picture.encode(av.VideoFrame.from_ndarray(np.roll(PIXELS, index, 1))))
        tone = av.AudioFrame.from_ndarray(np.sin(np.arange(6400, dtype="f"))[None], "fltp", "mono")
        tone.sample_rate, tone.pts = 8000, 0
        clip.mux([*picture.encode(), *sound.encode(tone), *sound.encode()])
    content = bytearray(source.read_bytes())
    matrix = content.index(b"tkhd") + 44
    content[matrix : matrix + 20] = (np.array([0, 1, 0, -1, 0]) << 16).astype(">i4").tobytes()
    source.write_bytes(content + b"\0\0\0\x20uuid" + bytes(16) + SECRET)
    strip_video(source, target)
    for trace in SECRET, b"x264", b"loci", b"Lavf":
        assert trace in source.read_bytes() and trace not in target.read_bytes()
    frames = list(Frames(target))
    assert len(frames) == 8 and frames[0][1].shape == (64, 48, 3)
    np.testing.assert_equal(frames, list(Frames(source)))
    with av.open(source) as before, av.open(target) as after:
        np.testing.assert_equal(*([f.to_ndarray() for f in each.decode(audio=0)] for each in (before, after)))


@pytest.mark.parametrize("first, share, shown", [(-10, 1, 40), (0, 0.5, 25)])
def test_a_trimmed_video_is_refused_since_it_holds_what_was_cut(tmp_path, first, share, shown):
    with av.open(source := tmp_path / "in.mp4", "w") as clip:
        picture = clip.add_stream("libx264", 25, width=64, height=48)
        for index in range(first, first + 50):
            frame = av.VideoFrame.from_ndarray(np.roll(PIXELS, index, 1))
            frame.pts = index
            clip.mux(picture.encode(frame))
        clip.mux(picture.encode())
    content = bytearray(source.read_bytes())
    length = slice(start := content.index(b"elst") + 12, start + 4)  # of the part that is played
    content[length] = int(share * int.from_bytes(content[length])).to_bytes(4)
    source.write_bytes(content)
    assert len(list(Frames(source))) == shown
    with pytest.raises(BadFile, match="trimmed"):
        strip_video(source, tmp_path / "out.mp4")


def test_a_video_of_another_codec_is_refused(tmp_path):
    (tmp_path / "in.mp4").write_bytes(video("mp4"))
    with pytest.raises(BadFile):
        strip_video(tmp_path / "in.mp4", tmp_path / "out.mp4")
