import time

import pytest

from forensics_base.errors import UsageError
from forensics_core.provenance import ProvenanceReader, credentials
from input_pipeline.media.files import find_inputs
from input_pipeline.media.images import encode
from tests.forensics_core.provenance.files import JPEG, PIXELS, video
from tests.magjax_check.signing import SOURCES, Signer

SIGNER = Signer()
WHOLE, PART = "say that it is AI-generated", "edited with AI"


def altered(jpeg):
    return jpeg[:-40] + b"\x11" * 4 + jpeg[-36:]


@pytest.fixture
def trust(tmp_path):
    def write(signer, name="list.pem"):
        (tmp_path / name).write_bytes(signer.authority)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "purpose", ["1.3.6.1.5.5.7.3.36", "1.3.6.1.4.1.62558.2.1", "1.3.6.1.4.1.311.76.59.1.9"]
)
def test_a_certificate_for_signing_content_is_valid(read, trust, purpose):
    signer = Signer(purpose=purpose)
    signed = signer.sign(JPEG)
    assert not read(signed).flagged
    found = read(signed, trust=trust(signer))
    assert (found.credentials, found.trusted, found.flagged) == ("intact", True, False)


def test_a_certificate_for_another_purpose_is_not(read, trust):
    signer = Signer(purpose="1.3.6.1.4.1.99999.1")
    found = read(altered(signer.sign(JPEG)), trust=trust(signer))
    assert (found.credentials, found.trusted) == ("invalid", False)
    assert "certificate is not valid" in found.note and "not what they describe" in found.note


def test_expiry_is_no_flag_and_hides_no_change(read, trust):
    signer = Signer(seconds=2)
    expiry = time.time() + 3
    signed, generated = signer.sign(JPEG), signer.sign(JPEG, source="trainedAlgorithmicMedia")
    time.sleep(max(expiry - time.time(), 0))
    found = read(signed, trust=trust(signer))
    assert (found.credentials, found.trusted, found.flagged) == ("intact", False, False)
    assert "unchanged" in found.note and "expired" in found.note and "not on your trust" not in found.note
    assert read(altered(signed)).credentials == "altered"
    assert read(generated).says_generated
    assert not read(SIGNER.sign(JPEG, parent=signed)).flagged


def test_trust_lists_come_in_any_order_or_joined(read, trust, tmp_path):
    lists = [trust(Signer(), "other.pem"), trust(SIGNER)]
    (tmp_path / "joined.pem").write_bytes(b"".join(path.read_bytes().strip() for path in lists))
    signed = SIGNER.sign(JPEG)
    assert [read(signed, trust=each).trusted for each in (lists, lists[::-1], tmp_path / "joined.pem")] == [
        True
    ] * 3
    assert read(signed, trust=lists[:1]).trusted is False and read(signed, trust=[]).trusted is None
    with pytest.raises(UsageError, match=r"x\.jpg cannot be read"):
        ProvenanceReader([lists[0], tmp_path / "x.jpg"])


def test_a_break_anywhere_in_the_chain_is_said(read, trust):
    first = SIGNER.sign(JPEG)
    assert not read(SIGNER.sign(JPEG, parent=first, placed=first)).flagged
    second = SIGNER.sign(JPEG, parent=altered(first))
    for content, words in (
        (second, "its parent was altered"),
        (SIGNER.sign(JPEG, parent=second), "was altered"),
        (SIGNER.sign(JPEG, placed=altered(first)), "a file that went into it was altered"),
        (SIGNER.sign(JPEG, parent=first.replace(b"Test Camera", b"Best Camera")), "signature does not match"),
    ):
        found = read(content, trust=trust(SIGNER))
        assert (found.credentials, found.trusted, found.chain_broken, found.flagged) == (
            "intact",
            True,
            True,
            True,
        )
        assert words in found.remark


def test_a_wholly_generated_file_is_told_from_an_edited_one(read):
    generated, photo = SIGNER.sign(JPEG, source="trainedAlgorithmicMedia"), SIGNER.sign(JPEG)
    edit = {"action": "c2pa.edited", "digitalSourceType": SOURCES + "trainedAlgorithmicMedia"}
    for content in generated, SIGNER.sign(JPEG, parent=SIGNER.sign(JPEG, parent=generated)):
        assert WHOLE in read(content).note
    for content in (
        SIGNER.sign(JPEG, parent=photo, edits=[edit]),
        SIGNER.sign(JPEG, parent=photo, placed=generated),
        SIGNER.sign(JPEG, source="compositeWithTrainedAlgorithmicMedia"),
    ):
        assert PART in read(content).note
    for source in "algorithmicMedia", "computationalCapture", "algorithmicallyEnhanced":
        assert not read(SIGNER.sign(JPEG, source=source)).flagged


def test_watermarking_is_no_edit(read):
    synthid = {"action": "c2pa.edited", "description": "Applied imperceptible SynthID watermark."}
    assert "edits" not in read(SIGNER.sign(JPEG, edits=["c2pa.watermarked.unbound", synthid])).note
    removal = {"action": "c2pa.edited", "description": "Removed a watermark."}
    assert "earlier edits: edited." in read(SIGNER.sign(JPEG, edits=[removal])).note


@pytest.mark.parametrize("name", ["x.c2pa", "x.jpg.c2pa"])
def test_credentials_beside_a_picture_are_read(read, tmp_path, name):
    (tmp_path / name).write_bytes(SIGNER.sign(JPEG, source="trainedAlgorithmicMedia", sidecar=True))
    found = read(JPEG)
    assert found.credentials == "intact" and WHOLE in found.note and "beside it" in found.note
    assert read(encode(PIXELS, "PNG"), "x.png").credentials == "none"
    assert find_inputs([tmp_path]).passed_over == {}
    assert find_inputs([tmp_path / name, tmp_path / "x.jpg"]).files == [str(tmp_path / "x.jpg")]
    assert read(altered(JPEG)).credentials == "altered"
    assert "was not read" in read(SIGNER.sign(JPEG)).note
    (tmp_path / name).write_bytes(b"no credentials")
    assert read(JPEG).credentials == "invalid"
    (tmp_path / "alone.c2pa").write_bytes(b"")
    assert list(find_inputs([tmp_path]).passed_over) == [str(tmp_path / "alone.c2pa")]


@pytest.mark.parametrize("format, kind", [("mp4", "video/mp4"), ("webm", "application/octet-stream")])
def test_credentials_beside_a_video_are_read(read, tmp_path, format, kind):
    clip = video(format)
    (tmp_path / "x.c2pa").write_bytes(SIGNER.sign(clip, kind, sidecar=True))
    assert read(clip, f"x.{format}").credentials == "intact"


def test_a_signature_that_leaves_out_the_picture_vouches_for_nothing(tmp_path):
    def leaves_out(content, start, length):
        (tmp_path / "x").write_bytes(content)
        binding = {"c2pa.hash.data": {"exclusions": [{"start": start, "length": length}]}}
        details = {"active_manifest": "a", "manifests": {"a": {"assertion_store": binding}}}
        return credentials._leaves_out_picture(details, tmp_path / "x")

    for content in JPEG, encode(PIXELS, "PNG"), encode(PIXELS, "WEBP"):
        assert leaves_out(content, 0, len(content)) and not leaves_out(content, 0, 20)
    assert leaves_out(JPEG, len(JPEG) - 100, 10)


@pytest.mark.parametrize(
    "code, state",
    [
        ("assertion.boxesHash.unknownBox", "altered"),
        ("assertion.multiAssetHash.missingPart", "altered"),
        ("assertion.bmffHash.mismatch", "altered"),
        ("assertion.action.malformed", "intact"),
        ("claimSignature.outsideValidity", "intact"),
        ("signingCredential.ocsp.unknown", "intact"),
        ("manifest.inaccessible", "intact"),
        ("cawg.x509.credential.untrusted", "intact"),
        ("timeStamp.mismatch", "intact"),
        ("signingCredential.ocsp.revoked", "invalid"),
        ("assertion.hashedURI.mismatch", "invalid"),
        ("assertion.dataHash.malformed", "invalid"),
        ("assertion.undeclared", "invalid"),
        ("a.code.of.tomorrow", "invalid"),
    ],
)
def test_the_meaning_of_failure_codes(code, state):
    passed = [{"code": "claimSignature.validated"}, {"code": "assertion.dataHash.match"}]
    results = {"activeManifest": {"success": passed, "failure": [{"code": code}]}}
    store = {"active_manifest": "a", "manifests": {"a": {}}, "validation_results": results}
    assert credentials._judge(store, picture_left_out=False).state == state


@pytest.mark.parametrize(
    "name, state, flagged, words",
    [
        ("*-A.jpg", "none", False, "no Content Credentials"),
        ("*4-C.jpg", "intact", False, "not on your trust list"),
        ("*4-CA.jpg", "intact", False, "not on your trust list"),
        ("*-CAI.jpg", "intact", False, "another file placed in it"),
        ("video1.mp4", "intact", False, "not on your trust list"),
        ("*-E-dat-CA.jpg", "altered", True, "changed after"),
        ("*-XCA.jpg", "altered", True, "changed after"),
        ("*-E-sig-CA.jpg", "invalid", True, "signature does not match"),
        ("*-CIE-sig-CA.jpg", "intact", True, "in an earlier step, the signature does not match"),
        ("generated-png-named.jpg", "intact", True, WHOLE),
        ("remote-manifest.jpg", "remote", False, "https://cai-manifests.adobe.com/"),
        ("flux.jpg", "intact", True, WHOLE),
        ("samsung.png", "intact", True, PART),
        ("doubao.png", "none", True, "GB 45438"),
        ("grok.jpg", "none", True, "Grok"),
        ("truepic-*.jpg", "intact", False, "leaves out a part of the file"),
    ],
)
def test_the_real_samples(read, real_data, name, state, flagged, words):
    (path,) = (real_data / "credentials").glob(name)
    found = read(path, trust=sorted(path.parent.glob("*.pem")))
    assert (found.credentials, found.flagged) == (state, flagged) and words in found.note
    assert found.says_generated == name.startswith(("generated", "flux", "samsung", "doubao", "grok"))
    if name.startswith("generated"):  # its time stamp's authority is on neither list
        assert found.trusted or "has expired" in found.note
    else:
        assert not found.trusted


def test_a_trusted_time_stamp_outlasts_the_certificate(read, real_data, tmp_path):
    path = real_data / "credentials" / "flux.jpg"  # DigiCert stamped it, and its certificate has expired
    roots = pytest.importorskip("certifi").contents().split("\n\n")
    (tmp_path / "stamps.pem").write_text(next(each for each in roots if "DigiCert Trusted Root G4" in each))
    signers = path.with_name("C2PA-TRUST-LIST.pem")
    assert "has expired" in read(path, trust=signers).note
    assert "has expired" not in read(path, trust=[signers, tmp_path / "stamps.pem"]).note


def test_an_altered_truepic_photo_is_still_caught(read, real_data):
    (path,) = (real_data / "credentials").glob("truepic-*.jpg")
    assert read(altered(path.read_bytes())).credentials == "altered"
