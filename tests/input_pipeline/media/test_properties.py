"""What must hold of our parsers on any input. Each case's seed is in the message of its failure."""

import html
import io
import random
import struct
import zipfile
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import IFD, Base

from forensics_base.errors import BadFile
from forensics_core.provenance import ProvenanceReader
from input_pipeline.manifests import read_manifest, select_split, training_parts
from input_pipeline.media import IMAGE_SUFFIXES
from input_pipeline.media.archives import Unpacker
from input_pipeline.media.images import encode, read_photo
from input_pipeline.media.masks import MASK_RULES, read_mask, read_mask_and_ignored
from input_pipeline.media.tables import read_names
from tests.input_pipeline.media.test_tables import as_saved

PIXELS = np.full((16, 16, 3), 128, np.uint8)
GENERATED = "http://cv.iptc.org/newscodes/digitalsourcetype/trainedAlgorithmicMedia"


def cases(count):
    return ((seed, random.Random(seed)) for seed in range(count))


def test_a_manifests_rows_are_dealt_out_whole_and_no_group_leaks(tmp_path):
    for index in range(12):
        (tmp_path / f"{index}.jpg").touch()
    for seed, rng in cases(150):
        splits = rng.choice([[""], ["", "test"], ["Train", "test"], ["train", "val", "testing"]])
        groups = {f"g{index}": splits[index % len(splits)] for index in range(rng.randint(3, 6))}
        chosen = [*groups, *rng.choices(list(groups), k=6)]
        table = [[f"{n}.jpg", rng.choice("01"), groups[group], group] for n, group in enumerate(chosen)]
        dealt = []
        for _ in range(2):
            rng.shuffle(table)
            path = as_saved(rng, tmp_path / "x.csv", ["image", "label", "split", "group"], table)
            rows = read_manifest(path, "image")
            parts = *training_parts(rows, 0.3, path), [row for row in rows if row.split == "test"]
            dealt.append([sorted(row.name for row in part) for part in parts])
            assert sorted(name for part in dealt[-1] for name in part) == sorted(r[0] for r in table), seed
            assert sum(len({row.group for row in part}) for part in parts) == len(groups), seed
            assert parts[0] and select_split(rows, "all", path) == rows, seed
        assert dealt[0] == dealt[1], seed


def test_no_name_in_a_manifest_leads_upwards_or_stands_for_two_files(tmp_path):
    (tmp_path / "in").mkdir()
    for seed, rng in cases(200):
        steps = [rng.choices(["..", ".", "a", "b c", ""], k=rng.randrange(4)) for _ in range(4)]
        cells = [rng.choice("/\\").join([*each, "x.jpg"]) for each in steps]
        path = as_saved(rng, tmp_path / "in/x.csv", ["image", "label"], [[cell, "0"] for cell in cells])
        rows = read_manifest(path, "image")
        assert not any({"", ".."} & set(row.name.split("/")) for row in rows), seed
        pairs = {(row.name, row.path.resolve()) for row in rows}
        assert len(pairs) == len(dict(pairs)) == len({file for _, file in pairs}), seed


def test_a_list_loses_no_name_in_silence(tmp_path, caplog):
    stems = ["IMG_0001", "a", "Copy of b (2)", "v1.2", "#7", "a.png.bak", "фото 3", "image", "12"]
    for seed, rng in cases(300):
        names = [stem + rng.choice([".jpg", ".PNG", ".tif"]) for stem in rng.sample(stems, rng.randint(1, 5))]
        folder, end = rng.choice(["", "./", "set 1/", "D:\\a\\"]), rng.choice(["\n", "\r\n", "\n\n", " \n"])
        lines = [*rng.choice([[], ["# Rough"], ["filename"]]), *(folder + name for name in names)]
        (tmp_path / "x.txt").write_bytes(end.join(lines).encode())
        caplog.clear()
        comments = [name for name in names if (folder + name).startswith("#")]
        if comments != names:
            assert read_names(tmp_path / "x.txt") == [name for name in names if name not in comments], seed
            assert bool(caplog.text) == bool(comments) and all(each in caplog.text for each in comments), seed


def as_zip(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in members:
            archive.writestr(zipfile.ZipInfo(name), content)
    return file.getvalue()


def as_pdf(members):
    """An empty page with attachments. It is written by hand, since PDFium refuses to repeat a name."""
    names = [b"<feff%s>" % name.encode("utf-16-be").hex().encode() for name, _ in members]
    tree = b"".join(b"%s<</UF%s/F(x)/EF<</F %d 0 R>>>>" % (name, name, n) for n, name in enumerate(names, 4))
    stream = b"<</Filter/ASCIIHexDecode/Length %d>>stream\n%s\nendstream"
    objects = [
        b"<</Type/Catalog/Pages 2 0 R/Names<</EmbeddedFiles<</Names[%s]>>>>>>" % tree,
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 9 9]>>",
        *(stream % (2 * len(content), content.hex().encode()) for _, content in members),
    ]
    body = b"".join(b"%d 0 obj\n%s\nendobj\n" % each for each in enumerate(objects, 1))
    return b"%PDF-1.4\n" + body + b"trailer<</Root 1 0 R>>\n%%EOF"


def random_archive(rng, pack, pieces, photos, others, depth=1):
    """A ZIP or PDF with awkward names. Its photos are added to `photos`, and its notes to `others`."""
    names = ["".join(rng.choices(pieces, k=rng.randrange(5))) for _ in range(rng.randint(1, 6))]
    members = []
    for name in [*names, *rng.choices(names, k=2)]:
        kind = rng.random() if members else 1  # The first is a photo, so that no archive is without one.
        if kind < 0.1 and depth < 3:
            inner = rng.choice([as_zip, as_pdf])
            members.append((name, random_archive(rng, inner, pieces, photos, others, depth + 1)))
        elif kind < 0.3:
            others.append(name)
            members.append((f"{name}.txt", b"a note"))
        else:
            photos.append(encode(np.full((2, 2), len(photos), np.uint8), "PNG"))
            members.append((name, photos[-1]))
    return pack(members)


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("pack", [as_zip, as_pdf])
def test_no_member_leaves_its_folder_takes_anothers_name_or_is_dropped_in_silence(pack, tmp_path):
    pieces = ["..", "../", "/", "\\", ".", "a", "A", "a.png", "a (2).png", ".PNG", ".zip", "C:", "CON", " "]
    pieces += ["фото", "\x9b2J", "\n", "\u202e", "x" * 300, "000001", "page-1", "unnamed", "Thumbs.db.png"]
    for seed, rng in cases(25):
        photos, others = [], []
        case, folder = tmp_path / f"{seed}/case", tmp_path / f"{seed}/a/b/c/d/copies"
        case.parent.mkdir()
        case.write_bytes(random_archive(rng, pack, [*pieces, f"{case.parent}/"], photos, others))
        inputs, passed_over = Unpacker(folder, IMAGE_SUFFIXES).unpack(str(case))

        copies = [Path(each.path).resolve() for each in inputs]
        assert all(copy.is_relative_to(folder) for copy in copies), seed
        assert {path for path in case.parent.rglob("*") if path.is_file()} == {case, *copies}, seed
        assert [copy.read_bytes() for copy in copies] == photos and len(passed_over) == len(others), seed
        names = [*(each.name for each in inputs), *passed_over]
        assert len(set(names)) == len(names), seed
        for name in names:
            assert name.startswith(f"{case}/") and name.isprintable(), seed
            assert not {"", ".", ".."} & set(name.removeprefix(f"{case}/").split("/")), seed


def test_only_a_systems_own_files_are_left_out_unnamed(tmp_path):
    litter = ["Thumbs.db", "a/Thumbs.db:encryptable", ".DS_Store", "DESKTOP.INI", "__MACOSX/a.png", "._a.png"]
    photos = ["Thumbs.db.png", "desktop.ini.png", "__MACOSX photos/a.png"]
    (case := tmp_path / "case").write_bytes(as_zip((name, encode(PIXELS, "PNG")) for name in litter + photos))
    inputs, passed_over = Unpacker(tmp_path / "copies", IMAGE_SUFFIXES).unpack(str(case))
    assert [each.name for each in inputs] == [f"{case}/{name}" for name in photos] and not passed_over


def figure(rng):
    """Shapes that cover less than half of the picture."""
    drawn = np.zeros((rng.randint(40, 56), rng.randint(40, 56)), np.uint8)
    for _ in range(rng.randint(1, 3)):
        cv2.circle(drawn, (rng.randint(8, 32), rng.randint(8, 32)), rng.randint(3, 7), 1, -1)
    return drawn > 0


def test_a_mask_is_the_same_in_any_paint_and_its_opposite_rule_inverts_it():
    for seed, rng in cases(200):
        area, colour = (
            figure(rng),
            np.array(rng.choice([(1, 1, 1), (1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 0)])),
        )
        paint = rng.choice(
            [np.uint8(rng.choice([1, 2, 128, 255])), (colour * rng.randint(64, 255)).astype(np.uint8)]
        )
        image = Image.fromarray(np.multiply.outer(area, paint))
        converted = rng.choice([image, image.convert("RGBA"), image.quantize(2)])
        converted.save(file := io.BytesIO(), rng.choice(["PNG", "TIFF"]))
        for rule, wanted in ("", area), ("nonzero", area), ("light", area), ("dark", ~area):
            assert np.array_equal(read_mask(file.getvalue(), rule), wanted), (seed, rule)


def test_any_picture_gives_a_mask_or_advice_that_works():
    outcomes = set()
    for seed, rng in cases(250):
        noise = np.random.default_rng(seed)
        height, width, levels = rng.choice([1, 2, 9, 24]), rng.choice([1, 3, 24]), rng.choice([1, 2, 3, 200])
        channels, format = rng.choice(
            [((), "PNG"), ((2,), "PNG"), ((3,), "PNG"), ((4,), "PNG"), ((3,), "JPEG")]
        )
        paints = noise.choice([0, 0, 1, 2, 90, 128, 200, 255, 255], (levels, *channels)).astype(np.uint8)
        grain = rng.choice([1, 8])
        places = noise.integers(levels, size=(height, width)).repeat(grain, 0).repeat(grain, 1)
        file, rule = encode(paints[places[:height, :width]], format), rng.choice(["", *MASK_RULES])
        try:
            mask, ignored = read_mask_and_ignored(file, rule)
        except BadFile as error:
            advised = [each for each in MASK_RULES if each and f"--mask_rule={each} " in str(error)]
            outcomes.add("advice" if advised else "refusal")
            assert all(read_mask(file, each).shape == (height, width) for each in advised), seed
        else:
            outcomes.add("mask")
            assert (mask.shape, mask.dtype) == ((height, width), bool), seed
            assert ignored is None or not (mask & ignored).any(), seed
    assert outcomes == {"mask", "advice", "refusal"}


@pytest.fixture
def claims(tmp_path):
    reader = ProvenanceReader(private_details=True)

    def read(content):
        (tmp_path / "x").write_bytes(content)
        return reader.read(tmp_path / "x", read_photo(content))

    return read


def test_text_comes_back_from_exif_xmp_and_iptc_as_it_was_written(claims):
    for seed, rng in cases(150):
        text = "".join(
            rng.choices(rng.choice(["ab <>&\"'", "aéü ", "фото ", "猫写真"]), k=rng.randint(1, 12))
        )
        text = text.strip() or "a"
        order, exif = rng.choice("<>"), Image.Exif()
        exif.endian = order
        comment = b"UNICODE\0" + text.encode("utf-16-le" if order == "<" else "utf-16-be")
        exif.update({Base.Artist: text.encode(), IFD.Exif: {Base.UserComment: comment}})
        form = rng.choice(
            [
                '<x dc:title="{}"/>',
                "<x dc:title = '{}'/>",
                "<dc:title>{}</dc:title>",
                "<dc:title>\n <rdf:Seq>\n  <rdf:li xml:lang='en'>{}</rdf:li></rdf:Seq></dc:title>",
            ]
        )
        content = encode(PIXELS, "JPEG", exif=exif, xmp=form.format(html.escape(text)).encode())
        record = b"\x1c\1Z\0\3\x1b%G" + struct.pack(">3BH", 0x1C, 2, 120, len(text.encode())) + text.encode()
        block = b"Photoshop 3.0\08BIM\4\4\0\0" + struct.pack(">I", len(record)) + record
        found = claims(content[:2] + b"\xff\xed" + struct.pack(">H", len(block) + 2) + block + content[2:])
        labels = "Author", "Comment", "Title", "Description"
        assert found.claims == dict.fromkeys(labels, text), seed


@pytest.mark.filterwarnings("ignore:::PIL.TiffImagePlugin")
def test_damaged_tags_hide_no_other_claim(claims):
    exif, xmp = Image.Exif(), f'<x Iptc4xmpExt:DigitalSourceType="{GENERATED}"/>'.encode()
    exif.update({Base.Model: "A camera", Base.DateTime: "2024:03:01 10:00:00", Base.XMLPacket: b"<x/>"})
    exif[IFD.Exif] = {Base.DateTimeOriginal: "2019:07:04 09:00:00", Base.UserComment: b"UNICODE\0a\0"}
    exif[IFD.GPSInfo] = {1: "S", 2: (33.0, 51.0, 36.0), 3: "E", 4: (151.0, 12.0, 0.0), 29: "2019:07:04"}
    for seed, rng in cases(500):
        damaged = bytearray(exif.tobytes())
        for _ in range(rng.randint(1, 6)):
            damaged[rng.randrange(14, len(damaged))] = rng.choice([*range(13), 57, 255, rng.randrange(256)])
        found = claims(encode(PIXELS, rng.choice(["JPEG", "WEBP"]), exif=bytes(damaged), xmp=xmp))
        assert found.says_generated and all(isinstance(text, str) for text in found.claims.values()), seed


def test_a_date_of_any_form_is_shown_as_it_was_written(claims):
    for seed, rng in cases(150):
        exif, written = Image.Exif(), "1" + "".join(rng.choices("0123456789:: -", k=18)) + "1"
        exif.update({Base.DateTime: written, IFD.Exif: {Base.DateTimeOriginal: "2019:07:04 09:00:00"}})
        assert claims(encode(PIXELS, "JPEG", exif=exif)).claims["Last changed"] == written, seed
