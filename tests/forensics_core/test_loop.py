import gzip
import io
import os
import signal
from types import SimpleNamespace

import pytest
from filelock import FileLock
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.record_writer import RecordWriter

from forensics_base.errors import RunStopped, UsageError
from tests.forensics_core.toy import train
from tests.support import logged, start


def saved_steps(workdir):
    return sorted(int(path.name) for path in (workdir / "checkpoints").iterdir())


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("toy")
    train(workdir)
    return workdir


def test_a_run_counts_epochs_and_keeps_the_newest_checkpoints(unbroken):
    lines = logged(unbroken)
    assert [line["step"] for line in lines] == list(range(1, 12))  # 3 epochs of 7, in twos
    assert [line["step"] for line in lines if "validation_mean" in line] == [5, 10, 11]
    assert saved_steps(unbroken) == [9, 11]


@pytest.mark.parametrize(
    ("number", "status", "saved"),
    [(signal.SIGINT, 130, 6), (signal.SIGTERM, 143, 6), (signal.SIGKILL, -9, 3)],
)
def test_a_stopped_run_ends_with_the_unbroken_losses(tmp_path, unbroken, number, status, saved):
    process = start("-m", "tests.forensics_core.toy", tmp_path, int(number))
    assert "Traceback" not in process.communicate()[1]
    assert (process.returncode, saved_steps(tmp_path)[-1]) == (status, saved)
    train(tmp_path)
    assert logged(tmp_path) == logged(unbroken)


def test_a_run_can_be_made_longer_and_logs_its_last_step(tmp_path, unbroken):
    train(tmp_path, num_steps=4, log_every=100)
    train(tmp_path, log_every=100)
    assert [line["step"] for line in logged(tmp_path)] == [4, 5, 10, 11]
    assert logged(tmp_path)[-1] == logged(unbroken)[-1]


def test_the_first_loss_that_is_not_finite_is_named_and_never_saved(tmp_path):
    with pytest.raises(RunStopped, match="loss_odd is nan at step 6"):
        train(tmp_path, broken_at=6, log_every=100)
    assert saved_steps(tmp_path) == [3]


def test_weights_that_are_not_finite_are_never_saved(tmp_path):
    with pytest.raises(RunStopped, match="not finite after step 6"):
        train(tmp_path, spoilt_at=6)
    assert saved_steps(tmp_path) == [3]


def test_a_validation_that_fails_costs_no_training(tmp_path, caplog):
    train(tmp_path, validating=False)
    assert saved_steps(tmp_path) == [9, 11] and "held-out file is damaged" in caplog.text


def test_only_a_checkpoint_binds_a_workdir_to_its_config(tmp_path, unbroken):
    with pytest.raises(RunStopped):
        train(tmp_path, batch_size=7, broken_at=2)
    train(tmp_path)
    assert logged(tmp_path) == logged(unbroken)
    with pytest.raises(UsageError, match="batch_size was 2"):
        train(tmp_path, batch_size=7)


def test_one_run_at_a_time(unbroken):
    with FileLock(unbroken / ".lock"), pytest.raises(UsageError, match="Another run"):
        train(unbroken)


def damage(checkpoint, way):
    files = sorted(
        (path for path in (checkpoint / "training").rglob("*") if path.is_file()), key=os.path.getsize
    )
    if way == "checksum":  # stands for a changed byte that still decodes
        (checkpoint / "checksums/metadata").write_text('{"weights": 1, "training": 1}')
    for path in files if way != "checksum" else ():
        path.write_bytes(b"") if way == "emptied" else path.unlink()


@pytest.mark.parametrize("way", ["emptied", "deleted", "checksum"])
def test_a_damaged_checkpoint_is_set_aside_and_the_one_before_goes_on(tmp_path, unbroken, caplog, way):
    train(tmp_path, num_steps=4)
    damage(tmp_path / "checkpoints/4", way)
    train(tmp_path)
    assert "checkpoints/4 is damaged, so step 3 is used" in caplog.text
    assert logged(tmp_path) == logged(unbroken) and any(tmp_path.glob("damaged-4-*/weights"))


def test_with_no_whole_checkpoint_nothing_is_changed(tmp_path):
    train(tmp_path, num_steps=3)
    damage(tmp_path / "checkpoints/3", "emptied")
    with pytest.raises(UsageError, match="checkpoints/3 is damaged"):
        train(tmp_path)
    assert saved_steps(tmp_path) == [3] and len(logged(tmp_path)) == 3


def test_a_profile_is_written_on_request(tmp_path):
    train(tmp_path, profile_steps=2)
    (trace,) = tmp_path.glob("plugins/profile/*/perfetto_trace.json.gz")
    assert b"train_step" in gzip.decompress(trace.read_bytes())


def test_events_are_records_that_tensorboardx_would_write(tmp_path, unbroken):
    (path,) = unbroken.glob("events.out.tfevents.*")
    content, writer, losses = io.BytesIO(path.read_bytes()), RecordWriter(str(tmp_path / "theirs")), []
    while header := content.read(12):
        record = content.read(int.from_bytes(header[:8], "little") + 4)[:-4]
        writer.write(record)
        losses += [v.simple_value for v in Event.FromString(record).summary.value if v.tag == "loss"]
    writer.close()
    assert (tmp_path / "theirs").read_bytes() == path.read_bytes()
    assert losses == pytest.approx([line["loss"] for line in logged(unbroken)])


def test_a_full_disk_stops_the_run_before_it_writes(tmp_path, monkeypatch):
    train(tmp_path, num_steps=3)
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=100))
    with pytest.raises(RunStopped, match=r"Step 6 could not be saved.*The disk is full"):
        train(tmp_path)
    assert saved_steps(tmp_path) == [3]
