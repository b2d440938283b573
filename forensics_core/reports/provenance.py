"""The check `provenance`: a file's Content Credentials, and what it says of itself."""

import os

from forensics_base.errors import cause, is_full_disk
from forensics_base.locations import PathLike
from forensics_core.provenance.credentials import Credentials, CredentialsReader
from forensics_core.provenance.metadata import Claims, read_claims
from forensics_core.reports.findings import Finding
from forensics_core.reports.outputs import log
from forensics_core.reports.per_file import Job
from input_pipeline.media.images import Photo
from input_pipeline.media.pixels import at_most


class Provenance:
    def __init__(self, trust: PathLike | None = None) -> None:
        self._read = CredentialsReader(trust)

    def __call__(self, job: Job, photo: Photo | None) -> Finding:
        """Of a photo or, without one, of a video."""
        if not os.path.isfile(job.path):
            return Finding.failed("A pipe cannot be read twice: give a file.")
        signed = self._read(job.path)
        try:
            claims = read_claims(job.path, photo)
        except Exception as error:  # Pillow raises many kinds, and damaged tags must not hide credentials
            if is_full_disk(error):
                raise
            claims = Claims(cautions=[f"Its metadata is damaged, and was not read: {cause(error)}."])
        trusted = signed.trusted if self._read.has_list else None
        generated = claims.generated
        if signed.generated:
            generated = f"Its Content Credentials say that a generator made {signed.generated}."
        sentences = [generated, _sentence(signed, trusted), *claims.cautions]
        remarks = sentences if signed.state != "none" else [generated, *claims.cautions]
        fields = {
            "flagged": bool(generated) or signed.state in ("altered", "invalid"),
            "score": None,
            "note": " ".join(filter(None, sentences)),
            "credentials": signed.state,
            "trusted": trusted,
            "says_generated": bool(generated),
        }
        shown = {
            "remark": " ".join(filter(None, remarks)),
            "steps": signed.steps,
            "claims": claims.fields,
            "encoding": claims.encoding,
            "thumbnail": None if claims.thumbnail is None else job.keep(at_most(claims.thumbnail, 320)),
        }
        return Finding(fields, shown)

    def beside(self, job: Job, photo: Photo | None) -> Finding:
        """For a command that has another job, whose result a fault here must not cost."""
        try:
            finding = self(job, photo)
        except Exception as error:
            if is_full_disk(error):
                raise
            return Finding.failed(f"{cause(error)}.")
        if finding.fields["flagged"]:  # its results have no field for it
            log.warning("%s: %s", job.path, "".join(filter(str.isprintable, finding.shown["remark"])))
        return finding


def _sentence(signed: Credentials, trusted: bool | None) -> str:
    match signed.state:
        case "none":
            return "It has no Content Credentials. Most files have none, so that means nothing."
        case "remote":
            return f"Its Content Credentials are at {signed.detail}, which was not opened or checked."
        case "invalid":
            return f"Its Content Credentials are broken ({signed.detail}), so they cannot be relied on."
        case "altered":
            return "It was changed after its Content Credentials were signed."
    signer = signed.steps[0].get("Signed by", "nobody")
    standing = {
        True: "The signer is on your trust list.",
        False: "The signer is not on your trust list, and anyone can sign under any name.",
        None: "That name was not checked against a trust list.",
    }
    edits = f" Its credentials record earlier edits: {', '.join(signed.edits)}." * bool(signed.edits)
    return f"It is unchanged since it was signed as “{signer}”. {standing[trusted]}{edits}"
