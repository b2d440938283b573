"""Keeps TFDS's log lines from the user."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import absl.logging


@contextmanager
def quiet() -> Iterator[None]:
    """Goes around every use of TFDS, its import included."""

    def only_errors(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.ERROR

    logger = absl.logging.get_absl_logger()
    # Finding no handler on the root logger, absl would install one for good, and double the caller's lines.
    placeholder = logging.NullHandler()
    logging.root.addHandler(placeholder)
    logger.addFilter(only_errors)
    try:
        yield
    finally:
        logger.removeFilter(only_errors)
        logging.root.removeHandler(placeholder)
