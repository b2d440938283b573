"""Every check on a photo or video, in one report. The names in `__all__` are the public interface."""

from typing import TYPE_CHECKING

from forensics_base.registry import lazy_imports

if TYPE_CHECKING:
    from forensics_base.errors import UsageError
    from magjax_check.main import check

__all__ = ["UsageError", "check"]
__getattr__ = lazy_imports(__name__, __file__)
