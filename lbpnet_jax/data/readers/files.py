"""Lists and reads the files of a directory or a zip archive through one interface."""

import contextlib
import os
import re
import threading
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from lbpnet_jax.data.codecs.formats import (
    HEATMAP_SOFTWARE_TAG,
    IMAGE_SUFFIXES,
    VIDEO_SUFFIXES,
    check_file_size,
    is_media_file,
    read_png_software_tag,
)
from lbpnet_jax.errors import ReasonCode, Unassessable, UserError
from lbpnet_jax.system import gcs

# Matches operating system and Git metadata files, which are the only files excluded without a skip reason.
_IGNORED_FILE_PATTERN = re.compile(
    r"\._.*|\.ds_store|\.git|__macosx|\$recycle\.bin|@eadir|thumbs\.db|desktop\.ini", re.IGNORECASE
)
_HEATMAP_NAME_PATTERN = re.compile(r"\d{5,}-.*\.png")
_ZIP_UTF_8_FLAG = 0x800


@dataclass(frozen=True, slots=True)
class SourceFile:
    """A file in a source directory or zip archive.

    Attributes:
        parts: The path components, starting with the source's name. A zip is treated as a directory.
        read: Returns the content, or raises `Unassessable`.
        location: The file system path of the file, or of the zip that contains it.
        is_zip_member: Whether `location` is a zip that contains the file.
        open: Returns a binary stream, for reading only the header.
        skip_reason: Why the listing skipped this entry, which may then be a directory. Otherwise empty.
        reason_code: `UNREADABLE` for a directory that cannot be listed.
    """

    parts: tuple[str, ...]
    read: Callable[[], bytes]
    location: str
    is_zip_member: bool = False
    open: Callable[[], Any] | None = None
    skip_reason: str = ""
    reason_code: ReasonCode = ReasonCode.NONE

    @property
    def path(self) -> str:
        """The path relative to the source."""
        return "/".join(self.parts[1:])

    @property
    def full_path(self) -> str:
        """The file system path, followed by the path in the zip for a zip member."""
        return f"{self.location}/{self.path}" if self.is_zip_member else self.location

    @property
    def source_root(self) -> Path:
        """The directory or zip that `path` is relative to."""
        location = Path(self.location)
        return location if self.is_zip_member else location.parents[len(self.parts) - 2]

    @property
    def suffix(self) -> str:
        """The lowercase file extension, with its dot."""
        return "." + self.parts[-1].rpartition(".")[2].lower()

    @property
    def is_image(self) -> bool:
        """Whether the file has an image suffix and no `skip_reason`. The content is not checked."""
        return self.suffix in IMAGE_SUFFIXES and not self.skip_reason

    @property
    def is_video(self) -> bool:
        """Whether the file has a video suffix and no `skip_reason`. The content is not checked."""
        return self.suffix in VIDEO_SUFFIXES and not self.skip_reason


def get_skip_reason(file: SourceFile) -> str:
    """Return why `file` is not a capture, or "" if its suffix or header identifies an image or a video.

    A file whose header cannot be read also gives "", so that decoding reports it as corrupt.
    """
    if file.skip_reason:
        return file.skip_reason
    if file.is_image and not _HEATMAP_NAME_PATTERN.fullmatch(file.parts[-1]):
        return ""
    if file.is_video:
        return ""
    if not (file.is_zip_member or file.is_image or Path(file.location).is_file()):
        return "a broken symbolic link" if Path(file.location).is_symlink() else "not a regular file"
    assert file.open
    with contextlib.suppress(OSError, RuntimeError, zipfile.BadZipFile), file.open() as stream:
        if file.is_image:
            return "a heat map" if read_png_software_tag(stream) == HEATMAP_SOFTWARE_TAG else ""
        if not is_media_file(stream):
            return "a zip inside the source" if file.suffix == ".zip" else "not an image or a video"
    return ""


def resolve_source(source: str | Path) -> Path:
    """Return the absolute path of `source`. Symbolic links are not resolved, since a name can be a label.

    Raises:
        UserError: If `source` is a URL, or is neither a file nor a directory.
    """
    gcs.require_local_path(source)
    path = Path(os.path.abspath(os.path.expanduser(source)))  # noqa: PTH100, PTH111
    if not (path.is_dir() or path.is_file()):
        raise UserError(f"There is no file or directory {source}. Check the path.")
    return path


def is_zip_file(path: Path) -> bool:
    """Return whether `path` is an existing file with the suffix .zip."""
    return path.suffix.lower() == ".zip" and os.path.isfile(path)  # noqa: PTH113 (`isfile` never raises)


def list_files(source: Path) -> list[SourceFile]:
    """List a directory or a zip recursively, sorted by path. Nested zips are not expanded.

    Raises:
        UserError: If the zip cannot be opened, or a directory cannot be listed.
    """
    if not source.is_dir():
        return list_zip_members(source)
    files = []
    for file in walk_directory(source):
        if file.reason_code is ReasonCode.UNREADABLE:
            raise UserError(f"{file.location} is {file.skip_reason}. Make it readable or move it away.")
        files.append(file)
    return files


def walk_directory(
    directory: Path, parts: tuple[str, ...] = (), ancestors: tuple[Path, ...] = ()
) -> Iterator[SourceFile]:
    """List a directory recursively, following symbolic links.

    Args:
        directory: The directory to list.
        parts: In a recursive call, the path components of `directory`.
        ancestors: In a recursive call, the resolved paths of the enclosing directories, to detect cycles.

    Yields:
        The files in sorted order. Hidden entries, cycles and unlistable directories have a `skip_reason`.
    """
    parts = parts or (directory.name,)
    try:
        resolved_path = directory.resolve()
        with os.scandir(directory) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError as error:
        file = create_source_file(directory, parts, f"unreadable: {error.strerror}")
        yield replace(file, reason_code=ReasonCode.UNREADABLE)
        return
    if any(ancestor.is_relative_to(resolved_path) for ancestor in ancestors):
        yield create_source_file(directory, parts, "a symbolic link cycle")
        return
    for entry in entries:
        if _IGNORED_FILE_PATTERN.fullmatch(entry.name):
            continue
        entry_parts = (*parts, entry.name)
        if entry.name.startswith("."):
            yield create_source_file(entry.path, entry_parts, "hidden")
        elif _is_directory(entry):
            yield from walk_directory(directory / entry.name, entry_parts, (*ancestors, resolved_path))
        else:
            yield create_source_file(entry.path, entry_parts)


def _is_directory(entry: os.DirEntry[str]) -> bool:
    """Like `os.path.isdir`, but without a system call unless `entry` is a symbolic link."""
    try:
        return entry.is_dir()
    except OSError:
        return False


def create_source_file(path: str | Path, parts: tuple[str, ...], skip_reason: str = "") -> SourceFile:
    """Return the `SourceFile` for a file system path. `parts` and `skip_reason` become its attributes."""
    return SourceFile(
        parts,
        partial(read_file, path),
        str(path),
        open=lambda: Path(path).open("rb"),
        skip_reason=skip_reason,
    )


def expand_zips(files: list[SourceFile]) -> list[SourceFile]:
    """Return `files`, followed by the members of the zips among them."""
    members = []
    for file in files:
        if file.suffix == ".zip" and not (file.is_zip_member or file.skip_reason):
            members += list_zip_members(Path(file.location), file.parts[:-1])
    return files + sorted(members, key=lambda member: member.parts)


def select_unique_file(existing: SourceFile | None, candidate: SourceFile) -> SourceFile:
    """Deduplicate a file and its zipped copy. In the order of `expand_zips`, the extracted file is selected.

    Args:
        existing: The file that was already selected for a sample, if any.
        candidate: A later file for the same sample.

    Returns:
        `existing`, or `candidate` if `existing` is None.

    Raises:
        UserError: If both files are zip members, or neither is.
    """
    if existing is not None and existing.is_zip_member == candidate.is_zip_member:
        raise UserError(
            f"The source contains two copies, {'/'.join(existing.parts)} and {'/'.join(candidate.parts)}. "
            "Pass the directory of one of them."
        )
    return existing or candidate


def read_file(path: str | Path) -> bytes:
    """Return the content of a regular file.

    Raises:
        Unassessable: If the file is missing, unreadable or larger than `MAX_FILE_BYTES`.
    """
    path = Path(path)
    try:
        if not path.is_file():
            raise Unassessable(ReasonCode.UNREADABLE, "unreadable: no such file")
        check_file_size(path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        raise Unassessable(ReasonCode.UNREADABLE, f"unreadable: {error.strerror}") from error


def list_zip_members(path: Path, parent_parts: tuple[str, ...] = ()) -> list[SourceFile]:
    """List a zip as `walk_directory` would after extraction into a directory named like the zip.

    Args:
        path: The zip file. It stays open while any returned file is referenced.
        parent_parts: For a zip inside a source directory, the path components of its parent.

    Returns:
        The members, sorted by path.

    Raises:
        UserError: If `path` is not a readable zip.
    """
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, OSError) as error:
        raise UserError(
            f"Cannot open {path} as a zip ({error}). Download it again, or extract it and pass the directory."
        ) from error
    lock = threading.Lock()

    def read_member(member: zipfile.ZipInfo) -> bytes:
        check_file_size(member.file_size)
        try:
            with lock:
                return archive.read(member)
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError) as error:
            raise Unassessable(ReasonCode.UNREADABLE, "unreadable: damaged in the zip") from error
        except RuntimeError as error:
            raise UserError(f"{path} is encrypted or uses unsupported compression. Extract it.") from error

    files = {}
    location = str(path)
    stem = path.stem
    for member in archive.infolist():
        names = [name for name in _decode_member_name(member).replace("\\", "/").split("/") if name != "."]
        if not names or not names[-1] or any(map(_IGNORED_FILE_PATTERN.fullmatch, names)):
            continue
        # A hidden directory is listed as a single entry, and its descendants are omitted.
        hidden_depth = next((depth for depth, name in enumerate(names, 1) if name.startswith(".")), None)
        # The top-level Training/ directory in a zip such as Training.zip is optional. Both layouts produce
        # the same `parts`.
        prefix = parent_parts if parent_parts and names[0] == stem else (*parent_parts, stem)
        parts = (*prefix, *names[:hidden_depth])
        files[parts] = SourceFile(
            parts,
            partial(read_member, member),
            location,
            is_zip_member=True,
            open=partial(archive.open, member),
            skip_reason="hidden" if hidden_depth else "",
        )
    return [files[parts] for parts in sorted(files)]


def _decode_member_name(member: zipfile.ZipInfo) -> str:
    """Return the member's name, decoded as UTF-8 if possible.

    macOS writes UTF-8 names without setting the UTF-8 flag, so `zipfile` decodes them as CP437.
    """
    if not (member.filename.isascii() or member.flag_bits & _ZIP_UTF_8_FLAG):
        with contextlib.suppress(UnicodeError):
            return member.filename.encode("cp437").decode()
    return member.filename
