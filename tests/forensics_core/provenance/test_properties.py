"""What holds of the metadata rules for any fields. The draws are seeded."""

import random

import pytest

from forensics_core.provenance.fields import Field, public_fields
from forensics_core.provenance.generators import declared_ai

NAMES = "Software", "Make", "Model", "Title", "Comment", "Keywords", "Artist", "Copyright", "Rating", "Lens"
WORDS = [
    "harbour",
    "Canon",
    "EOS",
    "5D",
    "crowd",
    "at",
    "dawn",
    "Aida",
    "said",
    "fluxion",
    "Thai",
    "2.8",
    "été",
    "東京",
]
MARKS = " ", " ", ", ", ". ", "; ", "\n", " (", ") ", '"', "{", "}", ": ", "\\"
DECLARATIONS = (
    ("DigitalSourceType", "http://cv.iptc.org/newscodes/digitalsourcetype/trainedAlgorithmicMedia"),
    ("Software", "Stable Diffusion 3"),
    ("Credit", "Made with Google AI"),
    ("Description", "AI-generated image"),
    ("parameters", "a cat\nNegative prompt: dog"),
    ("prompt", '{"3": {"class_type": "KSampler"}}'),
)
DETAILS = "someone@example.org", "/home/someone/a.psd", "C:\\Users\\someone\\a.psd", "48.85837, 2.29448"


def plain_text(rng):
    return "".join(rng.choice(WORDS) + rng.choice(MARKS) for _ in range(rng.randrange(1, 12)))


def plain_fields(rng):
    return [Field("XMP", rng.choice(NAMES), plain_text(rng)) for _ in range(rng.randrange(12))]


@pytest.mark.parametrize("seed", range(4))
def test_everyday_words_declare_nothing_and_hide_no_declaration(seed):
    rng = random.Random(seed)
    for _ in range(50):
        fields, (name, text) = plain_fields(rng), rng.choice(DECLARATIONS)
        assert declared_ai(fields) is None
        spelt = rng.choice(["", "xmp:", "com.example."]) + rng.choice([str, str.upper, str.lower])(name)
        fields.insert(rng.randrange(len(fields) + 1), Field(rng.choice(["EXIF", "video"]), spelt, text))
        assert declared_ai(fields) == declared_ai([Field("XMP", name, text)]) is not None


@pytest.mark.parametrize("seed", range(4))
def test_no_private_detail_is_shown_wherever_it_stands(seed):
    rng = random.Random(seed)
    for _ in range(50):
        detail, serial = rng.choice(DETAILS), f"X{rng.randrange(10**6, 10**7)}"
        name, text = rng.choice(DECLARATIONS)
        fields = [*plain_fields(rng), Field("EXIF", "BodySerialNumber", serial)]
        fields.append(
            Field("XMP", rng.choice(NAMES), f"{plain_text(rng)} {serial} {detail} {plain_text(rng)}")
        )
        fields.append(Field("XMP", name, f"{text}\n{detail}"))
        rng.shuffle(fields)
        shown = " ".join([declared_ai(fields) or "", *(each.text for each in public_fields(fields))])
        assert not any(secret in shown for secret in (serial, "someone", "85837"))
