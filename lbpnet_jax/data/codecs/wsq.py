"""WSQ (wavelet scalar quantization), the FBI's compression format for fingerprints."""

import io
import subprocess
import sys

from PIL import Image

from lbpnet_jax.data.codecs.decode_limits import create_too_large_error, get_decode_limits
from lbpnet_jax.data.codecs.extras import require_extra
from lbpnet_jax.data.codecs.formats import WSQ_SIGNATURE, SeekableFile
from lbpnet_jax.errors import ReasonCode, Unassessable

_END_OF_IMAGE_MARKER = b"\xff\xa1"
_START_OF_FRAME_MARKER = b"\xff\xa2"
# `_DECODER_SCRIPT` calls the wsq package's C extension directly, because that package's Pillow plugin is
# incompatible with Pillow 13.
_DECODER_SCRIPT = "import sys, _wsq; sys.stdout.buffer.write(_wsq.decompress(sys.stdin.buffer.read())[0])"
_TIMEOUT_SECONDS = 60


def read_wsq_size(file: SeekableFile) -> tuple[int, int]:
    """Return the width and height in the frame header."""
    file.seek(len(WSQ_SIGNATURE))
    while file.read(2) not in (b"", _START_OF_FRAME_MARKER):
        # `segment_length` includes the 2 bytes of the length field.
        segment_length = int.from_bytes(file.read(2))
        file.seek(max(segment_length - 2, 0), io.SEEK_CUR)
    header = file.read(8)
    return int.from_bytes(header[6:8]), int.from_bytes(header[4:6])


def decode_wsq(file: SeekableFile) -> Image.Image:
    """Decode in a subprocess, because the C decoder has no bounds checks and crashes on damaged files.

    Raises:
        Unassessable: The `wsq` extra is not installed, or the image is truncated or exceeds a limit.
        subprocess.CalledProcessError: The decoder failed.
    """
    require_extra("wsq", "WSQ")
    limits = get_decode_limits()
    size = read_wsq_size(file)
    limits.check_frame_size(*size)
    file.seek(0)
    content = file.read()
    if not content.rstrip(b"\0").endswith(_END_OF_IMAGE_MARKER):
        raise Unassessable(ReasonCode.UNREADABLE, "unreadable: truncated WSQ image")
    command = [sys.executable, "-P", "-c", _DECODER_SCRIPT]
    timeout = min(_TIMEOUT_SECONDS, limits.timeout_seconds)
    try:
        process = subprocess.run(command, input=content, capture_output=True, check=True, timeout=timeout)
    except subprocess.TimeoutExpired as error:
        raise create_too_large_error(f"{timeout:g} seconds of decoding") from error
    return Image.frombytes("L", size, process.stdout)
