"""What the analyses of all designs share: shares with intervals, and the files that report them."""

from collections.abc import Mapping
from typing import Any

from forensics_base.locations import PathLike
from forensics_core.intervals import wilson
from forensics_core.reports import outputs
from forensics_core.reports.out_folder import REPORT_FILES, OutFolder
from forensics_core.reports.pages import Report
from forensics_core.study.ratings import Ratings
from forensics_core.versioned import write_json


def share(hits: float, total: int, items: int | None = None) -> dict[str, Any]:
    """With its 95% Wilson interval. Answers on one item are not independent, so its width counts `items`."""
    if not total:
        return {"share": None, "interval": None, "count": 0}
    return {"share": hits / total, "interval": wilson(hits / total, items or total), "count": total}


def write_analysis(
    out: PathLike, ratings: Ratings, title: str, rows: Mapping[str, Any], summary: str, **figures: Any
) -> dict[str, Any]:
    """`rows` are the table's shares. Returns the content of `metrics.json`."""
    missing = sum(len(ratings.raters) - len(answers) for answers in ratings.answers.values())
    about = {key: ratings.key[key] for key in ("study", "design")} | {"raters": ratings.raters}
    metrics = {
        "version": outputs.RESULTS_VERSION,
        **about,
        "unanswered": missing,
        **figures,
        "summary": summary,
    }
    results = [{**facts, "error": None, "answers": answers} for facts, answers in ratings.rated()]
    with OutFolder(out, [*REPORT_FILES, "metrics.json"]) as folder:
        write_json(folder.draft / "metrics.json", metrics)
        outputs.write_results(folder.draft, ratings.key.get("model"), results)
        report = Report("forensics_core", "ratings.html")
        report.write(folder.draft, heading=title, rows=rows, metrics=metrics, errors=[])
    return metrics
