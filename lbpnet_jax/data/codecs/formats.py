"""Identification of a file's format from its leading bytes, without decoding any pixel."""

import io
from typing import Any

from PIL import ExifTags, Image, JpegImagePlugin

from lbpnet_jax.data.codecs.decode_limits import create_too_large_error

SeekableFile = io.BufferedIOBase

MAX_FILE_BYTES = 2**30

# An allowlist of Pillow plugins, because some other plugins run external programs. Pillow probes the plugins
# in tuple order, so common formats are listed first.
PILLOW_FORMATS = ("BMP", "PNG", "JPEG", "PPM", "GIF", "TIFF", "WEBP", "JPEG2000", "AVIF")
IMAGE_SUFFIXES = frozenset(
    {".bmp", ".png", ".jpg", ".jpeg", ".pbm", ".pgm", ".ppm", ".gif", ".tif", ".tiff", ".webp", ".jp2"}
    | {".avif", ".wsq", ".fir", ".heic", ".heif", ".jfif", ".jpe"}
)
VIDEO_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".3gp", ".webm", ".mkv", ".avi"})

# The PNG "Software" tag of generated heat maps. Readers reject a file with this tag instead of scoring it.
HEATMAP_SOFTWARE_TAG = "lbpnet-jax heat map"

JPEG_SIGNATURE = b"\xff\xd8\xff"
WSQ_SIGNATURE = b"\xff\xa0"
ISO_RECORD_SIGNATURE = b"FIR\0"
_MATROSKA_SIGNATURE = b"\x1a\x45\xdf\xa3"

# Brands and box types of the ISO base media file format, which MP4, MOV, HEIC and AVIF share.
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx")
_NON_VIDEO_BRANDS = (b"avif", b"avis", b"mif1", b"msf1", b"heic", b"heix", b"M4A ", b"crx ")
_LEADING_BOX_TYPES = (b"moov", b"mdat", b"wide")
_PADDING_BOX_TYPES = (b"free", b"skip", b"junk", b"pnot", b"uuid")


def check_file_size(size_bytes: int) -> None:
    """Raise Unassessable if `size_bytes` exceeds MAX_FILE_BYTES."""
    if size_bytes > MAX_FILE_BYTES:
        raise create_too_large_error(f"{MAX_FILE_BYTES >> 30} GB")


def has_signature(file: SeekableFile, *signatures: bytes) -> bool:
    """Return whether `file` starts with one of `signatures`, and rewind it."""
    return _read_header(file).startswith(signatures)


def is_heic(file: SeekableFile) -> bool:
    """Return whether `file` lists a HEIC brand. The major brand alone can be the same as AVIF's."""
    header = _read_header(file)
    box = header[: int.from_bytes(header[:4])]
    return box[4:8] == b"ftyp" and any(brand in box for brand in _HEIC_BRANDS)


def detect_video_container(file: SeekableFile) -> str | None:
    """Return the name of FFmpeg's demuxer for `file`, or None if it is not a supported video.

    An explicit demuxer prevents FFmpeg from probing playlist formats, which open other files and URLs.
    """
    if is_heic(file):
        return None
    header = _read_header(file)
    box_type = header[4:8]
    if box_type in _LEADING_BOX_TYPES or (box_type == b"ftyp" and header[8:12] not in _NON_VIDEO_BRANDS):
        return "mov"
    # `header[0]` is the box size's most significant byte. Requiring 0 excludes text files.
    if box_type in _PADDING_BOX_TYPES and header[0] == 0:
        return "mov"
    if header.startswith(_MATROSKA_SIGNATURE):
        return "matroska"
    if header.startswith(b"RIFF") and header[8:12] == b"AVI ":
        return "avi"
    return None


def is_media_file(file: SeekableFile) -> bool:
    """Return whether `file` has the header of a supported image or video format."""
    try:
        if has_signature(file, WSQ_SIGNATURE, ISO_RECORD_SIGNATURE) or is_heic(file):
            return True
        return bool(detect_video_container(file) or open_pillow_image(file))
    except Image.DecompressionBombError, Image.DecompressionBombWarning:
        return True
    # Pillow raises arbitrary exception types for a text file that starts with an image signature.
    except Exception:
        return False


def read_png_software_tag(file: Any) -> str:
    """Return the "Software" text chunk, or "" if the chunk is absent or `file` is not a PNG."""
    try:
        return str(Image.open(file, formats=["PNG"]).info.get("Software", ""))
    except Exception:  # Pillow raises arbitrary exception types for a corrupt file.
        return ""


def open_pillow_image(file: Any) -> Image.Image:
    """Open `file` lazily as one of PILLOW_FORMATS."""
    if has_signature(file, JPEG_SIGNATURE):
        return _LenientJpegFile(file)
    return Image.open(file, formats=PILLOW_FORMATS)


class _LenientJpegFile(JpegImagePlugin.JpegImageFile):
    def getexif(self) -> Image.Exif:
        """Return the EXIF tags without an empty XResolution, for which Pillow would reject the file."""
        exif = super().getexif()
        try:
            exif.get(ExifTags.Base.XResolution)
        except IndexError:
            del exif[ExifTags.Base.XResolution]
        return exif


def _read_header(file: SeekableFile) -> bytes:
    file.seek(0)
    header = file.read(64)
    file.seek(0)
    return header
