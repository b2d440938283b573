"""Every check on a photo or video, in one report. The names in `__all__` are the public interface."""

from typing import TYPE_CHECKING

from forensics_core.lazy import on_first_use

if TYPE_CHECKING:
    from forensics_base.errors import UsageError
    from magjax_check.main import check

__all__ = ["UsageError", "check"]

__getattr__ = on_first_use(
    __name__, {"UsageError": "forensics_base.errors.UsageError", "check": "magjax_check.main.check"}
)
