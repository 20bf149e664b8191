"""The decoders that are optional dependencies."""

import functools
import importlib.util
import logging

from lbpnet_jax.errors import ReasonCode, Unassessable

MODULE_BY_EXTRA = {"video": "av", "heic": "pillow_heif", "wsq": "wsq"}

_logger = logging.getLogger(__name__)


def require_extra(extra: str, format_name: str) -> None:
    """Check that a decoder is installed.

    Args:
        extra: A key of `MODULE_BY_EXTRA`.
        format_name: The format that needs it, for the message.

    Raises:
        Unassessable: `extra` is not installed. The cause is also logged once, for the operator.
    """
    if importlib.util.find_spec(MODULE_BY_EXTRA[extra]) is None:
        cause = f"{format_name} needs the [{extra}] extra; add it to the package name in the install command"
        _log_warning_once(cause)
        raise Unassessable(ReasonCode.UNREADABLE, f"unreadable: {cause}")


@functools.cache
def _log_warning_once(cause: str) -> None:
    _logger.warning("%s.", cause)
