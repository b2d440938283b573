import signal

import pytest
from filelock import FileLock

from input_pipeline.errors import RunStopped, UsageError
from tests.support import logged, start
from tests.training.toy import train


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
    process = start("-m", "tests.training.toy", tmp_path, int(number))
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


def test_one_run_at_a_time(unbroken):
    with FileLock(unbroken / ".lock"), pytest.raises(UsageError, match="Another run"):
        train(unbroken)


def test_a_damaged_checkpoint_is_named(tmp_path):
    train(tmp_path, num_steps=4)
    for path in (tmp_path / "checkpoints/4/weights").rglob("*"):
        if path.is_file():
            path.write_bytes(b"")
    with pytest.raises(UsageError, match="checkpoints/4 is damaged"):
        train(tmp_path)
