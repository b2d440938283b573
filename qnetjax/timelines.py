"""A video's result that shows itself in a notebook, as each person's score over time."""

import io
from typing import Any

from forensics_core.metrics import THRESHOLD

_MOST_PEOPLE = 10


class VideoResult(dict[str, Any]):
    """A plain dict, as `results.json` has it, which a notebook shows as a timeline."""

    def _repr_png_(self) -> bytes | None:
        """Draws the people who score highest. With no judged face, a notebook shows the dict instead."""
        judged = sorted((x for x in self["tracks"] if x["score"] is not None), key=lambda x: -x["score"])
        if not judged:
            return None
        from matplotlib.figure import Figure  # It is slow to import.

        figure = Figure((8, 2.8), dpi=100, layout="constrained")
        axes = figure.subplots()
        damaged = " The video is damaged, and was read only in part." if self.get("error") else ""
        axes.set_title(f"Score {self['score']:.2f}. A score is not proof.{damaged}", loc="left", size=11)
        axes.set(xlabel="seconds", ylabel="score", ylim=(-0.03, 1.03))
        axes.axhline(THRESHOLD, color="grey", linestyle="--", linewidth=1)
        axes.update_datalim([(0, 0), (self["seconds"], 1)])
        for person in sorted(judged[:_MOST_PEOPLE], key=lambda x: x["id"]):
            times, scores = ([box[key] for box in person["boxes"]] for key in ("time", "score"))
            (points,) = axes.plot(times, scores, ".", label=f"face {person['id']}: {person['score']:.2f}")
            for stretch in person["stretches"]:
                axes.axvspan(
                    stretch["start"], stretch["end"], color=points.get_color(), alpha=0.15, linewidth=0
                )
        title = f"{_MOST_PEOPLE} of {len(judged)}" if len(judged) > _MOST_PEOPLE else None
        figure.legend(loc="outside right upper", title=title, fontsize=9)
        figure.savefig(file := io.BytesIO(), format="png")
        return file.getvalue()
