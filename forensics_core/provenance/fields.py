"""The one set of fields that every container's metadata is read into, and which of them are private."""

import functools
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

# Each kind of field has labels, and each label the names that EXIF, XMP, IPTC, PNG and videos give it.
_NAMES = {
    "software": {
        "Software": "software processingsoftware creatortool encoder writingapp generator tool",
        "Software (history)": "softwareagent",
    },
    "camera": {"Camera maker": "make manufacturer", "Camera": "model", "Lens": "lensmodel lens"},
    "date": {
        "Taken": "datetimeoriginal datecreated",
        "Digitised": "datetimedigitized",
        "Created": "createdate creationtime creationdate",
        "Last changed": "datetime modifydate",
        "GPS date": "gpsdatestamp",
    },
    "caption": {
        "Title": "title headline xptitle",
        "Description": "description imagedescription caption synopsis xpsubject",
        "Comment": "comment usercomment xpcomment disclaimer",
    },
    "keyword": {"Keywords": "keywords subject xpkeywords"},
    "declaration": {
        "Digital source type": "digitalsourcetype digitalsourcefiletype",
        "AI system": "aisystemused aisystemversionused",
        "Prompts": "aipromptinformation prompts",
        "Settings": "parameters prompt negativeprompt workflow sdmetadata invokeaimetadata stealthpnginfo",
    },
    "credit": {
        "Author": "artist author creator byline xpauthor photographer encodedby",
        "Credit": "credit source publisher",
    },
    "copyright": {"Copyright": "copyright rights"},
    "person": {
        "Owner": "cameraownername ownername owner hostcomputer",
        "Person": "personinimage persondisplayname mwgrsname captionwriter aipromptwritername imageeditor",
        "Contact": "contact ciemailwork citelwork ciadrextadr",
    },
    "serial": {
        "Serial number": "bodyserialnumber cameraserialnumber serialnumber internalserialnumber",
        "Lens serial number": "lensserialnumber",
    },
    "position": {
        "GPS": "gps gpscoordinates iso6709 xyz",
        "Place": "location locationeng sublocation city state country",
    },
}
_KNOWN = {
    name: (kind, label)
    for kind, labels in _NAMES.items()
    for label, names in labels.items()
    for name in names.split()
}
# These kinds are left out of a report, which says only that they exist. Unknown fields may hold anything.
PRIVATE_KINDS = {
    "position": "a position",
    "serial": "a serial number",
    "person": "a name",
    "credit": "a credit",
    "copyright": "a credit",
    "keyword": "keywords",  # photo managers put people's names there
    "other": "other fields",
}
_CLAUSE = r'[^"\n;,|]*'  # a path or a name may hold spaces
_PRIVATE_TEXT = re.compile(
    rf"""(?:\b[a-z]:[\\/]|\\\\[\w.-]+\\|\bfile:|\b(?:users|home)[\\/]){_CLAUSE}  # paths
    | (?:(?<![\w/.:<])/[\w.-]{{1,80}}/|~/|\b\w{{1,80}}\\[\w -]{{1,80}}\\\w+\.[a-z]){_CLAUSE}
    | (?:\bhttps?://|\bwww\.)(?!cv\.iptc\.org/|c2pa\.org/)[^\s"]+  # addresses, but no source type
    | (?<![\w.+-])[\w.+-]{{0,64}}@[\w.-]{{2,}}
    | [-+]?(?<![\d.])\d{{1,3}}\.\d{{3,15}}°?\s?[NS]?[-+,;/ ]{{1,4}}[EW]?\s?\d{{1,3}}\.\d{{3,}}  # positions
    | [-+]?\b\d{{1,2}},\d{{4,15}}[-+;/ ]{{1,4}}\d{{1,3}},\d{{4,}}
    | \b(?:lat(?:itude)?|long?(?:itude)?|lng)\s[-+]?\d+[.,]\d+
    | \b\d{{1,3}}(?:°|\sdeg)\s?\d[\d\s.'"′″]*[NSEW]?
    | \b(?:gps\w{{0,12}}|lat|latitude|lon|lng|longitude|serial[\s_]?(?:number|no\.?)?|s/?n|imei|owner|author
        |artist|photo(?:grapher)?|foto|credit|contact|address|location|tel|phone|(?<![\w ])name
        |user(?:_?name|_?id)?|(?:device|camera)[\s_]?id)\\?"?\s?[:=\#]\s?\\?"?{_CLAUSE}  # labelled details
    | \b(?:serial(?:\snumber)?|s/n)\s[a-z-]{{0,8}}\d[\w-]*
    | (?:©|\(c\)|\bcopyright\b|\b(?:photo(?:graph(?:ed)?)?|taken|shot|filmed)\sby\b){_CLAUSE}  # credits
    | (?:\b(?:licensed|registered)\sto\b|(?-i:^[Bb]y\s[A-Z])){_CLAUSE}
    | \b\w{{1,40}}['’]s(?=\s(?:iphone|ipad|macbook|galaxy|pixel)\b)  # devices are named after their owners
    | (?:\+|\b(?:tel|phone)\.?\s)\d[\d ()/-]{{8,18}}\d  # telephone numbers
    | \b[\da-f]{{8}}-[\da-f-]{{27}}
    | (?=[a-z+/]{{0,31}}\d)[a-z\d+/]{{32,}}=*  # identifiers, which a service can trace
    """,
    re.IGNORECASE | re.VERBOSE,
)
_NO_NAMES = {"the", "and", "all", "not", "rights", "photo", "image", "images", "press", "news", "new"}
_LONGEST_SHOWN = 1500


class Field(NamedTuple):
    """One thing that a file says of itself."""

    source: str  # such as "EXIF", "XMP" or "video"
    name: str  # as the file has it
    text: str

    @property
    def key(self) -> str:
        """The name in lower case, without its namespace and separators."""
        return _key(self.name)

    @property
    def kind(self) -> str:
        """What the field is about, such as "software" or "position". It is "other" for an unknown name."""
        return _KNOWN[self.key][0] if self.key in _KNOWN else "other"

    @property
    def label(self) -> str:
        """What a report calls the field."""
        return _KNOWN[self.key][1] if self.key in _KNOWN else shortened(self.name, 80)


@functools.lru_cache(1024)
def _key(name: str) -> str:
    last = re.split(r"[.:]", name)[-1].lower()
    return re.sub(r"[\W_]", "", name.lower() if last == "name" else last)  # alone, "name" says too little


def shortened(text: str, longest: int = _LONGEST_SHOWN) -> str:
    """Cuts a text to `longest` characters, and says how many more it has."""
    return text if len(text) <= longest else f"{text[:longest]}… ({len(text) - longest:,} more characters)"


def redacted(text: str, secrets: Iterable[str] = ()) -> str:
    """Replaces the paths, addresses, positions, serial numbers and `secrets` in a free text."""
    text = _PRIVATE_TEXT.sub("[left out]", text)
    if words := "|".join(map(re.escape, sorted(secrets, key=len, reverse=True))):
        return re.sub(rf"(?i)(?<![^\W_])(?:{words})(?![^\W_])", "[left out]", text)
    return text


def public_fields(fields: Sequence[Field]) -> list[Field]:
    """Returns the fields that are not private, and redacts whatever they repeat of the private ones."""
    kinds = PRIVATE_KINDS.keys() - {"keyword", "other"}
    private = [each for each in fields if each.kind in kinds and 3 <= len(each.text) <= 200][:100]
    values = {each.text for each in private}
    # A caption may have a name in another order than its own field, or without the words around it.
    people = (each.text for each in private if each.kind in ("person", "copyright") or each.label == "Author")
    words = {word for text in people for word in re.findall(r"[^\W\d_]{3,}", text) if word.istitle()}
    names = {word for word in words if word.lower() not in _NO_NAMES}
    keywords = (each.text for each in fields[:1000] if each.kind == "keyword")
    names |= {text for text in keywords if text.istitle() and " " in text and len(text) <= 200}
    secrets = {"date": set(), "caption": values | names}
    public = (each for each in fields if each.kind not in PRIVATE_KINDS)
    return [each._replace(text=redacted(each.text, secrets.get(each.kind, values))) for each in public]


def tabulated(fields: Iterable[Field]) -> dict[str, str]:
    """Returns texts by label. A label that two sources fill differently has a row for each."""
    rows: dict[str, dict[str, None]] = {}
    first_sources: dict[str, str] = {}
    for each in fields:
        label = each.label
        if first_sources.setdefault(label, each.source) != each.source and each.text not in rows[label]:
            label = f"{label} ({each.source})"
        rows.setdefault(label, {})[each.text] = None
    return {label: "; ".join(texts) for label, texts in rows.items()}
