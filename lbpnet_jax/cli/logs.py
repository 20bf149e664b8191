"""Log formatting and filtering for the absl handler, whose level is set by --verbosity."""

import logging as standard_logging
import warnings
from pathlib import Path

from absl import logging

_PACKAGE_DIRECTORY = str(Path(__file__).parents[1])


def configure_logging() -> None:
    """Below --verbosity=1, remove absl's line prefix and most records of other libraries."""
    if logging.get_verbosity() < logging.DEBUG:
        # Suppress Pillow's warnings about malformed metadata tags. Corrupt pixel data raises `Unassessable`.
        warnings.filterwarnings("ignore", module="PIL")
        handler = logging.get_absl_handler()
        handler.setFormatter(standard_logging.Formatter("%(message)s"))
        handler.addFilter(_is_user_facing_record)


def _is_user_facing_record(record: standard_logging.LogRecord) -> bool:
    if record.pathname.startswith(_PACKAGE_DIRECTORY):
        return True
    # Drop the "absl" logger, to which Orbax and TFDS log exceptions that they also raise, and the "root"
    # logger, which onnxruntime's tools use.
    return record.levelno >= standard_logging.WARNING and record.name not in ("absl", "root")
