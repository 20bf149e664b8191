"""In-memory reception of request bodies, with limits on size and time."""

import asyncio
import contextlib
import sys
from collections.abc import AsyncGenerator, AsyncIterator
from typing import NamedTuple

from fastapi import HTTPException, Request
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from lbpnet_jax.errors import ReasonCode
from lbpnet_jax.serving.http_errors import CaptureError, create_disconnect_error, create_queue_full_error

# The timeout applies to the whole request body, so that a slow client cannot hold its buffer indefinitely.
UPLOAD_TIMEOUT_SECONDS = 30


class Upload(NamedTuple):
    """The files of one request.

    Attributes:
        capture: The encoded image or clip to score.
        reference: The encoded live reference for a Siamese detector, if the form has one.
    """

    capture: bytes
    reference: bytes | None

    @property
    def byte_count(self) -> int:
        return len(self.capture) + len(self.reference or b"")


class UploadBuffer:
    """The shared memory budget of request bodies.

    Only received bytes count, so a slow upload blocks no other.
    """

    def __init__(self, max_body_bytes: int, max_total_bytes: int) -> None:
        self._max_body_bytes = max_body_bytes
        self._free_bytes = max_total_bytes
        self._max_total_bytes = max_total_bytes

    @property
    def is_full(self) -> bool:
        """Whether under 0.1% of the budget is free."""
        return self._free_bytes < self._max_total_bytes / 1000

    @contextlib.asynccontextmanager
    async def receive_upload(self, request: Request) -> AsyncIterator[Upload]:
        """Yield the request's files, which count toward `max_total_bytes` until the block ends.

        Raises:
            HTTPException: The body is too large, too slow or malformed, or the buffer is full.
        """
        self._check_body_size(int(request.headers.get("content-length", 0)))
        reserved_bytes = 0

        async def read_chunks() -> AsyncGenerator[bytes]:
            nonlocal reserved_bytes
            async for chunk in request.stream():
                self._check_body_size(reserved_bytes + len(chunk))
                if len(chunk) > self._free_bytes:
                    raise create_queue_full_error()
                self._free_bytes -= len(chunk)
                reserved_bytes += len(chunk)
                yield chunk

        try:
            yield await _parse_upload(request, read_chunks())
        finally:
            self._free_bytes += reserved_bytes

    def _check_body_size(self, byte_count: int) -> None:
        if byte_count > self._max_body_bytes:
            raise CaptureError(ReasonCode.TOO_LARGE, f"too large: over {self._max_body_bytes / 1e6:g} MB")


class _InMemoryMultiPartParser(MultiPartParser):
    spool_max_size = sys.maxsize  # By default, Starlette spools large uploads to disk.


async def _parse_upload(request: Request, chunks: AsyncGenerator[bytes]) -> Upload:
    """Parse a raw body, or a form with one capture and an optional file named "reference"."""
    content_type = request.headers.get("content-type", "").lower()
    try:
        async with asyncio.timeout(UPLOAD_TIMEOUT_SECONDS):
            if not content_type.startswith("multipart/form-data"):
                return Upload(b"".join([chunk async for chunk in chunks]), reference=None)
            form = await _InMemoryMultiPartParser(request.headers, chunks, max_files=2, max_fields=20).parse()
    except TimeoutError:
        raise HTTPException(408, f"The upload took over {UPLOAD_TIMEOUT_SECONDS} seconds.") from None
    except ClientDisconnect:
        raise create_disconnect_error() from None
    except MultiPartException, ValueError, LookupError:
        raise HTTPException(400, "The upload is malformed or truncated. Send one file.") from None
    files = [(name, await part.read()) for name, part in form.multi_items() if not isinstance(part, str)]
    await form.close()
    captures = [content for name, content in files if name != "reference"]
    if len(captures) != 1:
        raise HTTPException(400, f"The form must contain one capture file, not {len(captures)}.")
    return Upload(captures[0], dict(files).get("reference"))
