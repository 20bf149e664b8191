"""The server's settings, whose defaults are also those of the `serve` command."""

import dataclasses
import math
import os
import re
from collections.abc import Sequence

from lbpnet_jax.errors import UserError

TOKEN_VARIABLE = "LBPNET_TOKEN"

_LIMIT_FIELDS = ("max_megabytes", "max_megapixels", "max_frames", "max_queue", "max_seconds")
# The syntax of a browser's Origin header, which is lowercase and has no path.
_ORIGIN_PATTERN = re.compile(r"[a-z][a-z0-9+.-]*://([a-z0-9_.-]+|\[[0-9a-f:]+\])(:\d+)?")
_DEFAULT_PORT_PATTERN = re.compile(r"http://.*:80|https://.*:443")


def _read_token() -> str:
    return os.environ.get(TOKEN_VARIABLE, "").strip()


@dataclasses.dataclass(frozen=True, kw_only=True)
class ServerConfig:
    """The limits and access rules of one server process.

    Attributes:
        max_megabytes: The maximum size of a request body.
        max_megapixels: The maximum size of a decoded image or frame.
        max_frames: The maximum length of a clip.
        max_queue: The maximum number of requests that are queued or being scored.
        max_seconds: The maximum time from the end of an upload to its response.
        token: The bearer token of /v1/predict and /metrics, or "" for none. The default is LBPNET_TOKEN.
        cors_origins: The origins whose pages may call the server, such as "https://app.example.com".
            "*" allows all.

    Raises:
        UserError: A limit is not positive, or an origin is malformed.
    """

    max_megabytes: float = 32
    max_megapixels: float = 50
    max_frames: int = 1800
    max_queue: int = 64
    max_seconds: float = 30
    token: str = dataclasses.field(default_factory=_read_token, repr=False)
    cors_origins: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in _LIMIT_FIELDS:
            value = getattr(self, name)
            if not 0 < value < math.inf:
                raise UserError(f"{name} is {value!r}: expected a positive number.")
        if isinstance(self.cors_origins, str):
            raise UserError(f"cors_origins is {self.cors_origins!r}: expected a list of origins.")
        for origin in self.cors_origins:
            _validate_origin(origin)

    @property
    def max_body_bytes(self) -> int:
        return round(self.max_megabytes * 1e6)


def _validate_origin(origin: str) -> None:
    """Reject an `origin` that no browser sends, because it would silently match no request."""
    is_valid = _ORIGIN_PATTERN.fullmatch(origin) and not _DEFAULT_PORT_PATTERN.fullmatch(origin)
    if not is_valid and origin != "*":
        raise UserError(
            f"The CORS origin {origin!r} is invalid: expected lowercase SCHEME://HOST[:PORT] with no default "
            "port, path or trailing slash, such as https://app.example.com."
        )
