"""The provenance check: a file's Content Credentials, and what its metadata says of it."""

import dataclasses
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from forensics_base.errors import BadFile
from forensics_base.locations import PathLike
from forensics_core.provenance.credentials import Credentials, CredentialsReader, Signing, State
from forensics_core.provenance.fields import (
    PRIVATE_KINDS,
    Field,
    public_fields,
    redacted,
    shortened,
    tabulated,
)
from forensics_core.provenance.generators import declared_ai
from forensics_core.provenance.metadata import disagreeing_dates, read_metadata
from input_pipeline.media.files import listed
from input_pipeline.media.images import Photo

_MOST_FIELDS = 60
_NO_CREDENTIALS = "It has no Content Credentials. Most files have none, so that means nothing."


@dataclasses.dataclass(frozen=True)
class Provenance:
    """What one file says of where it comes from. `note` and `remark` never hold a private detail."""

    flagged: bool
    note: str
    credentials: State
    trusted: bool | None  # `None` without a trust list
    says_generated: bool
    chain_broken: bool  # whether an earlier step of the credentials was altered or does not verify
    remark: str  # It is the note, without the sentence that there are no credentials.
    steps: list[dict[str, str]]  # each signing's details by label, the last signing first
    claims: dict[str, str]  # the metadata by label
    encoding: dict[str, str]  # how the file is stored, by label
    thumbnail: np.ndarray | None  # the embedded one, upright, if it differs from the picture
    withheld: str  # a sentence on the private details that were left out, if there are any

    def fields(self) -> dict[str, Any]:
        """Returns the finding's fields in results.json."""
        names = "note", "credentials", "trusted", "says_generated", "chain_broken"
        return {"flagged": self.flagged, "score": None} | {name: getattr(self, name) for name in names}


class ProvenanceReader:
    """Checks the provenance of files, offline."""

    def __init__(
        self, trust: PathLike | Iterable[PathLike] | None = (), private_details: bool = False
    ) -> None:
        """`trust` names PEM lists of authorities, for signers or time stamps. Raises `UsageError`.

        Unless `private_details` is set, a result says only that positions, names and the like exist.
        """
        lists = [] if trust is None else listed(trust)
        self._credentials = CredentialsReader(lists)
        self._has_list = bool(lists)
        self._private_details = private_details

    def read(self, path: PathLike, photo: Photo | None) -> Provenance:
        """Checks a photo that has been decoded or, without one, a video. Raises `BadFile` for a pipe."""
        if not os.path.isfile(path):
            raise BadFile("A pipe cannot be read twice: give a file.")
        signed = self._credentials.read(path)
        metadata = read_metadata(path, photo)
        metadata.add("signed metadata", signed.fields)
        fields = list(dict.fromkeys(metadata.fields))
        trusted = signed.trusted if self._has_list else None
        generated = declared_ai(fields)
        if signed.generated:
            generated = f"Its Content Credentials say that {signed.generated}."

        # An editor leaves hundreds of XMP properties of its own. They are judged, but not listed.
        rows = [each for each in fields if each.kind != "other" or each.source != "XMP"]
        rows = [*_prompts(fields), *sorted(rows, key=lambda each: each.kind == "other")]
        cautions = [*dict.fromkeys(metadata.cautions), disagreeing_dates(fields)]
        if (count := len({each.label for each in rows})) > _MOST_FIELDS:
            cautions.append(f"Of its {count:,} fields, only the first {_MOST_FIELDS} can be shown.")
        if metadata.thumbnail is not None:
            cautions.append("Its thumbnail differs from the picture, as after an edit or a crop.")
        sentences = list(filter(None, [generated, *_sentences(signed, trusted), *cautions]))

        private = self._private_details
        shown = rows if private else public_fields(rows)
        return Provenance(
            flagged=bool(generated or signed.breaks) or signed.state in ("altered", "invalid"),
            note=" ".join(sentences),
            credentials=signed.state,
            trusted=trusted,
            says_generated=bool(generated),
            chain_broken=bool(signed.breaks),
            remark=" ".join(each for each in sentences if each != _NO_CREDENTIALS),
            steps=[_shortened_rows(_step(each, private)) for each in signed.signings],
            claims=_shortened_rows(tabulated(shown)),
            encoding=metadata.encoding,
            thumbnail=metadata.thumbnail if private else None,
            withheld="" if private else _withheld(rows, shown, signed, metadata.thumbnail is not None),
        )


def _sentences(signed: Credentials, trusted: bool | None) -> Iterator[str]:
    match signed.state:
        case "none":
            yield _NO_CREDENTIALS
        case "remote":
            address = signed.detail if signed.detail.startswith("http") else redacted(signed.detail)
            yield f"Its Content Credentials are at {address}, which was not opened or checked."
        case "invalid":
            why = redacted(signed.detail)
            yield f"Its Content Credentials are broken ({why}), so they cannot be relied on."
            if signed.changed:
                yield "Its content is not what they describe."
        case "altered":
            yield "It was changed after its Content Credentials were signed."
        case "intact":
            signer = shortened(redacted(signed.signings[0].organisation), 200) or "no organisation"
            yield f"It is unchanged since it was signed as “{signer}”."
    if signed.breaks:
        yield f"Its chain of credentials is broken: {'; '.join(signed.breaks)}."
    if signed.state == "intact":
        yield _standing(signed, trusted)
        if signed.edits:
            yield f"Its credentials record earlier edits: {redacted(', '.join(signed.edits))}."
    yield from signed.cautions


def _standing(signed: Credentials, trusted: bool | None) -> str:
    if signed.expired:
        return (
            "The signer's certificate has expired, as all do, and no trusted time stamp shows that it was "
            "valid at the signing, so that name cannot be confirmed."
        )
    if trusted is None:
        return "That name was not checked against a trust list."
    if trusted:
        return "The signer is on your trust list."
    return "The signer is not on your trust list, and anyone can sign under any name."


def _prompts(fields: Sequence[Field]) -> Iterator[Field]:
    """Yields ComfyUI's prompts, which lie deep in a graph that is too long to show."""
    for each in fields:
        if each.key == "prompt":
            for prompt in re.findall(r'"text": ?"((?:[^"\\]|\\.){1,2000})"', each.text):
                yield Field(each.source, "prompts", prompt)


def _step(signing: Signing, private_details: bool) -> dict[str, str]:
    count = len(signing.ingredients)
    counted = [f"{count} files" if count > 1 else "1 file"] if count else []
    rows = {
        # A certificate's common name may be a person's, or a camera's serial number.
        "Signed by": [signing.organisation, signing.common_name if private_details else ""],
        "Signed at": [signing.time],
        "Signed with": signing.programs,
        "What was done": signing.actions,
        "Made from": signing.ingredients if private_details else counted,
    }
    texts = {label: "; ".join(dict.fromkeys(filter(None, each))) for label, each in rows.items()}
    return texts if private_details else {label: redacted(text) for label, text in texts.items()}


def _shortened_rows(rows: dict[str, str]) -> dict[str, str]:
    return {label: shortened(text) for label, text in list(rows.items())[:_MOST_FIELDS] if text}


def _withheld(fields: Sequence[Field], shown: Sequence[Field], signed: Credentials, thumbnail: bool) -> str:
    """Returns a sentence on the kinds of detail that are not shown, if there are any."""
    kinds = {each.kind for each in fields}
    details = [words for kind, words in PRIVATE_KINDS.items() if kind in kinds]
    if not set(shown) <= set(fields):
        details.append("details within its texts")
    if any(each.ingredients or each.common_name not in ("", each.organisation) for each in signed.signings):
        details.append("names in its credentials")
    if thumbnail:
        details.append("a thumbnail")
    named = ", ".join(dict.fromkeys(details))
    return f"The file also holds {named}. Such details are left out, to protect its source." if named else ""
