"""The check `provenance`: a file's Content Credentials, and what it says of itself."""

import os

from forensics_base.errors import cause, is_full_disk
from forensics_base.locations import PathLike
from forensics_core.provenance import ProvenanceReader
from forensics_core.reports.findings import Finding
from forensics_core.reports.outputs import log
from forensics_core.reports.per_file import Job
from input_pipeline.media.images import Photo


class Provenance:
    def __init__(self, trust: PathLike | None = None) -> None:
        self._reader = ProvenanceReader(trust)

    def __call__(self, job: Job, photo: Photo | None) -> Finding:
        """Of a photo or, without one, of a video."""
        if not os.path.isfile(job.path):
            return Finding.failed("A pipe cannot be read twice: give a file.")
        found = self._reader.read(job.path, photo)
        shown = {
            name: getattr(found, name) for name in ("remark", "steps", "claims", "encoding", "thumbnail")
        }
        return Finding(found.fields(), shown)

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
