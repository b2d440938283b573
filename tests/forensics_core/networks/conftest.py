import pytest


@pytest.fixture(autouse=True)
def rewritten_forms(monkeypatch):
    """However small a layer is: these tests are of the CPU's own forms."""
    monkeypatch.setattr("forensics_core.fast_cpu._MIN_WORK", 0)
