"""Tells the user, as a run starts, which loss terms train it."""

import logging
from collections.abc import Mapping


def log_loss_terms(weights: Mapping[str, float], off: Mapping[str, str] | None = None) -> None:
    """Logs the live terms with their weights, and each other term with the reason why it is off.

    `weights` has every term, named by its config key. `off` says why a term cannot act whatever its weight.
    """
    log, off = logging.getLogger("magjax"), off or {}
    live = [f"{name} × {weight:g}" for name, weight in weights.items() if weight and name not in off]
    log.info("Loss terms: %s.", ", ".join(live) or "none")
    for name, weight in weights.items():
        if not weight:
            log.info("%s is off: its weight is 0.", name)
        elif name in off:
            log.warning("%s is off: %s.", name, off[name])
