"""The run-time type checker that conftest.py applies to every function of the package."""

import functools
import numbers
from pathlib import Path, PurePath

from beartype import BeartypeConf, FrozenDict, beartype

# Accept an int for a float, as mypy does, NumPy scalars for both, and a GCS path for a Path.
_HINT_OVERRIDES = {int: numbers.Integral, float: numbers.Real, Path: PurePath}
_apply_beartype = beartype(conf=BeartypeConf(hint_overrides=FrozenDict(_HINT_OVERRIDES)))


def check_types(function):
    """Apply beartype on the first checked call, because wrapping a function takes 1 ms."""
    get_checked_function = functools.cache(lambda: _apply_beartype(function))

    @functools.wraps(function)
    def call_checked_function(*args, **kwargs):
        return get_checked_function()(*args, **kwargs)

    return call_checked_function
