"""gs:// paths, through the real clients and a Cloud Storage emulator on loopback, which cannot append."""

import json
import threading

import pytest
from gcp_storage_emulator.handlers import objects
from gcp_storage_emulator.server import create_server

from forensics_base.errors import UsageError
from forensics_core import workdir
from tests.forensics_core.toy import train
from tests.magjax.translation.conftest import write_streets
from tests.support import free_port, logged, start

TRAIN = """
import sys
from forensics_core import workdir
from forensics_core.checkpoints import Checkpoints
from forensics_base.locations import location
from tests.forensics_core.toy import train

workdir.BEAT = 0.2
run = location("gs://bucket/runs/toy")
train(str(run), num_steps=4)
(run / ".lease").write_bytes(b"of a killed run")
train(str(run))
assert Checkpoints(run / "checkpoints").restore_weights()[0] == 11
assert {path.name for path in (run / "checkpoints").iterdir()} == {"9", "11"}
assert any(run.glob("events.out.tfevents.*")) and not (run / ".lease").exists()
location(sys.argv[1]).write_bytes((run / "metrics.jsonl").read_bytes())
"""
PREPARE = """
import os, sys
from input_pipeline.datasets import StreetLabels, prepare_streets, store
from input_pipeline.datasets.reading import read_items

folder = sys.argv[1]
prepare_streets(f"{folder}/modern", f"{folder}/retro", StreetLabels(), "gs://bucket/data")
os.environ["XDG_CACHE_HOME"] += "/another_host"
copy = store.latest(store.home_of("gs://bucket/data", "modern_to_retro"))
assert "another_host" in str(copy.folder)
photos = read_items(copy)
modern = [photos.load(item) for item in photos.usable if item.split == "modern"]
assert [photo.pixels.shape for photo in modern] == [(48, 64, 3)] * 4
"""
COMMIT_TWICE = """
import sys, tensorstore

for key in "ab":
    store = tensorstore.KvStore.open({"driver": "ocdbt", "base": sys.argv[1]}).result()
    store[key] = key
assert store.list().result() == [b"a", b"b"]
"""


def download_with_generation(request, response, storage, download=objects.download):
    """The real service sends this header, and TensorStore cannot replace an object without it."""
    download(request, response, storage)
    if response.status < 300:
        stored = storage.get_file_obj(request.params["bucket_name"], request.params["object_id"])
        response["x-goog-generation"] = stored["generation"]


@pytest.fixture
def in_bucket(tmp_path, monkeypatch):
    """Runs a script. Every client is told where the emulator is, and none looks for credentials."""
    monkeypatch.setattr(objects, "download", download_with_generation)
    port = free_port()
    server = create_server("127.0.0.1", port, in_memory=True, default_bucket="bucket")
    server.start()
    environment = {
        **dict.fromkeys(("STORAGE_EMULATOR_HOST", "TENSORSTORE_GCS_HTTP_URL"), f"http://127.0.0.1:{port}"),
        **dict.fromkeys(("GCE_METADATA_HOST", "GCE_METADATA_IP", "GCE_METADATA_ROOT"), f"127.0.0.1:{port}"),
        "GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path / "none.json"),
        "GOOGLE_AUTH_TOKEN_FOR_TESTING": "none",
        "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
        "FSSPEC_GS": json.dumps({"token": "anon"}),
        "NO_GCE_CHECK": "true",
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
    }

    def run(script, argument):
        process = start("-c", script, argument, **environment)
        try:
            errors = process.communicate(timeout=150)[1]
        finally:
            process.kill()
        assert process.returncode == 0, errors

    yield run
    server.stop()


def test_a_run_in_a_bucket_resumes_and_equals_a_local_one(tmp_path, in_bucket):
    in_bucket(TRAIN, tmp_path / "metrics.jsonl")
    train(tmp_path / "local")
    assert logged(tmp_path)[4:] == logged(tmp_path / "local")[4:] and len(logged(tmp_path)) == 11


def test_the_emulator_takes_a_checkpoint_that_is_committed_in_parts(in_bucket):
    """On a busy machine the arrays of one checkpoint are."""
    in_bucket(COMMIT_TWICE, "gs://bucket/store/")


def test_a_set_prepared_into_a_bucket_opens_on_another_host(tmp_path, in_bucket):
    in_bucket(PREPARE, write_streets(tmp_path / "streets"))
    assert any((tmp_path / "cache/another_host").rglob("*.array_record*"))


def test_a_live_lease_refuses_a_second_run(tmp_path, monkeypatch):
    monkeypatch.setattr(workdir, "BEAT", 0.5)
    threads = threading.active_count()
    with workdir._lease(tmp_path), pytest.raises(UsageError, match="Another run"), workdir._lease(tmp_path):
        pytest.fail("two runs hold the folder")
    assert not any(tmp_path.iterdir()) and threading.active_count() <= threads
