"""What every command line shares: flags, messages and the exit status."""

from forensics_core.cli.endings import finish, finish_preparing, finish_study
from forensics_core.cli.faults import exit_status, log
from forensics_core.cli.flags import (
    Parser,
    add_data_dir,
    add_export_flags,
    add_out,
    add_paths,
    add_ratings,
    add_repeated,
    add_resume,
)

__all__ = [
    "Parser",
    "add_data_dir",
    "add_export_flags",
    "add_out",
    "add_paths",
    "add_ratings",
    "add_repeated",
    "add_resume",
    "exit_status",
    "finish",
    "finish_preparing",
    "finish_study",
    "log",
]
