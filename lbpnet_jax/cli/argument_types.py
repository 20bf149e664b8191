"""Converters from a flag's text to its value, for argparse's `type`."""

import math
from argparse import ArgumentTypeError
from collections.abc import Callable

_PORT_LIMIT = 2**16


def parse_rate(text: str) -> float:
    """Parse a fraction or a percentage."""
    divisor = 100 if text.endswith("%") else 1
    return _parse_value(
        text,
        lambda text: float(text.removesuffix("%")) / divisor,
        lambda value: 0 < value < 1,
        "a rate between 0 and 1, such as 0.01 or 1%",
    )


def parse_finite_number(text: str) -> float:
    return _parse_value(text, float, math.isfinite, "a finite number")


def parse_score(text: str) -> float:
    return _parse_value(text, float, lambda value: 0 <= value <= 1, "a score from 0 to 1")


def parse_positive_number(text: str) -> float:
    return _parse_value(text, float, lambda value: 0 < value < math.inf, "a positive number")


def parse_count(text: str) -> int:
    return _parse_value(text, int, lambda value: value >= 0, "a non-negative integer")


def parse_positive_count(text: str) -> int:
    return _parse_value(text, int, lambda value: value > 0, "a positive integer")


def parse_port(text: str) -> int:
    return _parse_value(text, int, lambda port: 0 <= port < _PORT_LIMIT, "a port from 0 to 65535")


def parse_address(text: str) -> str:
    host, _, port = text.rpartition(":")
    return _parse_value(text, str, lambda _: bool(host) and 0 < int(port) < _PORT_LIMIT, "HOST:PORT")


def parse_shard(text: str) -> tuple[int, int]:
    """Parse "I/N" into the shard's index and the shard count."""
    index, _, count = text.partition("/")
    return _parse_value(
        text,
        lambda _: (int(index), int(count)),
        lambda shard: 0 <= shard[0] < shard[1],
        "I/N with 0 <= I < N",
    )


def _parse_value[T](
    text: str, convert: Callable[[str], T], is_valid: Callable[[T], bool], expected: str
) -> T:
    try:
        value = convert(text)
        if is_valid(value):
            return value
    except ValueError:
        pass
    raise ArgumentTypeError(f"invalid value {text!r}: expected {expected}")
