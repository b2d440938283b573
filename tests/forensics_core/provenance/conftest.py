import pytest

from forensics_core.provenance import ProvenanceReader
from input_pipeline.media.images import is_photo, read_photo


@pytest.fixture
def read(tmp_path):
    """Returns a function from a file's content, or its path, to its provenance."""

    def run(content, name="x.jpg", **options):
        path = content
        if isinstance(content, bytes):
            (path := tmp_path / name).write_bytes(content)
        return ProvenanceReader(**options).read(path, read_photo(path) if is_photo(path) else None)

    return run
