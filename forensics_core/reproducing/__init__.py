"""What a paper's table is made of, and the `reproduce` command that both programs share.

A table is data: see `magjax/tables/`. `cells.py` trains and scores its rows, and `figures.py` joins the
results. This file imports nothing slow, so that `--help` answers at once.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from forensics_base.locations import PathLike
from forensics_core import cli, process

if TYPE_CHECKING:
    from forensics_core.intervals import Statistic
    from forensics_core.summary import Layout

SCALES = ("smoke", "cpu", "paper")
Settings = Mapping[str, Any]  # config values by dotted key
Result = dict[str, Any]  # one model's on one file. It fits in JSON, and has a `path` and an `error`.
Scorer = Callable[[Any], list[Result]]  # It scores a workdir, or a row's `model`, on one set.


@dataclass(frozen=True)
class Recipe:
    """How one row is trained at one scale."""

    config: str
    settings: Settings = field(default_factory=dict)
    minutes: float = 0.2  # for one seed with its scoring: on 2 cores or, at the scale `paper`, on one GPU


@dataclass(frozen=True)
class Row:
    """A method in a table. It has either a recipe for each scale, or a `model` that needs no training."""

    recipes: Mapping[str, Recipe] = field(default_factory=dict)
    model: Any = None
    trains_on: str = "training"  # its key in `Setup.training`
    published: Mapping[str, float] = field(default_factory=dict)  # the supplement's figures, by our keys
    departure: str = ""  # a sentence on how it differs from the published method at every scale
    is_users: bool = False  # Its `model` may have been edited, so it is scored again at every start.


@dataclass(frozen=True)
class Setup:
    """What a table makes of the data that was given."""

    training: Mapping[str, Settings]  # the `data.` keys for each kind of row; other rows are left out
    sets: Mapping[str, Scorer]
    departures: Sequence[str] = ()
    # From each row's first workdir or model, it makes uint8 (H, W, 3) pictures for the report, by caption.
    pictures: Callable[[Mapping[str, Any]], Mapping[str, Any]] = lambda _: {}


@dataclass(frozen=True)
class Table:
    """One of a paper's tables."""

    title: str
    rows: dict[str, Row]
    data: Mapping[str, str]  # what each NAME of `--data NAME=PATH` is
    made_up: Callable[[Path], dict[str, Path]]  # It writes the data of `smoke` into a folder.
    # It takes the data, the scale, a folder for what it derives, and `--data_dir`. It raises `UsageError` if
    # the data allows no table, and it must not redo slow work when the command is given again.
    set_up: Callable[[Mapping[str, Path], str, Path, PathLike | None], Setup]
    layout: "Layout"
    statistics: Callable[[Sequence[Result]], Mapping[str, "Statistic"]]
    counts: Callable[[Sequence[Result]], Result]
    published_on: str = ""  # the set that the rows' `published` figures are of
    takes: Callable[[str, Path], bool] = lambda *_: False  # whether it takes a name that is not in `data`


def run_reproduce(
    package: ModuleType, names: Sequence[str], parser: cli.Parser, arguments: Sequence[str]
) -> int:
    """Parses the command's flags, and calls the package's `reproduce`."""
    parser.add_argument("table", choices=names)
    cli.add_out(parser)
    scales = "smoke needs no data (default: paper on an accelerator, and otherwise cpu)"
    parser.add_argument("--scale", choices=SCALES, help=scales)
    parser.add_argument("--seeds", metavar="N", type=int, help="runs of each row (default: 3; for smoke, 1)")
    cli.add_repeated(
        parser, "--data", "data", "NAME=DIR", "a set to train or test on; --plan lists the names"
    )
    cli.add_data_dir(parser)
    cli.add_repeated(parser, "--rows", "rows", "NAME", "only these rows")
    cli.add_repeated(parser, "--model", "models", "MODEL", "a further row, which needs no training")
    cli.add_cluster(parser)
    parser.add_argument("--plan", action="store_true", help="print the plan, and stop")
    parser.epilog = f"  --config.KEY=VALUE  changes a key in every row that has it\n\n{parser.epilog}"
    settings, others = cli.take(arguments, r"--config\.")
    flags = parser.parse_intermixed_args(others)

    data: dict[str, str] = {}
    for name, _, path in (text.partition("=") for text in flags.data):
        if not (name and path) or data.setdefault(name, path) != path:
            parser.error(f"give --data as NAME=DIR, and each name once, not {name}={path}")
    process.keep_freed_memory()
    record = package.reproduce(**vars(flags) | {"data": data, "settings": dict(settings)})
    if flags.plan:
        return 0
    print(Path(flags.out, "summary.md").read_text("utf-8"))
    return cli.finish(flags.out, record["failed"])
