"""Reads labels and metadata from a directory tree: [train|test/]live|spoof/[attack type/][subject/]..."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence

from lbpnet_jax.data.messages import format_truncated_list
from lbpnet_jax.data.name_aliases import CLASS_ALIASES, SPLIT_ALIASES, is_class_name, normalize_name
from lbpnet_jax.data.readers import tree_roles
from lbpnet_jax.data.readers.directory_names import extract_attack_type, find_split_alias, infer_class_label
from lbpnet_jax.data.readers.files import SourceFile
from lbpnet_jax.data.readers.reader_options import ReaderOptions
from lbpnet_jax.data.readers.tree_roles import ImageDirectory
from lbpnet_jax.data.readers.tree_splits import PathParts, SplitDirectory, find_split_directories
from lbpnet_jax.data.records import Dataset, Record
from lbpnet_jax.errors import UserError

# The minimum number of subdirectories in a class directory at which each subdirectory is parsed as a clip
# instead of a category.
_MIN_CLIP_DIRECTORIES = 3


def read_directory_tree(images: Sequence[SourceFile], options: ReaderOptions) -> Dataset:
    """Create a record for each image from the names of its directories. No image is opened.

    Args:
        images: The source's image and video files. Must not be empty.
        options: Supplies the optional `layout`.

    Returns:
        A data set named "folder", in the order of `images`.

    Raises:
        UserError: If an image has no unique class, only some images have a split, or roles are ambiguous.
    """
    paths = sorted({file.parts[:-1] for file in images})
    canonical_paths = _canonicalize_paths({path: path[1:] for path in paths})
    if not _find_class_labels(canonical_paths.values()):
        # Use the source directory's name as the label only if no subdirectory name is a class alias, as in
        # --source=data/live.
        canonical_paths = _canonicalize_paths({path: path for path in paths})
    unlabeled_paths = {
        path for path, names in canonical_paths.items() if len(_find_class_labels([names])) != 1
    }
    if unlabeled_paths:
        unlabeled_files = format_truncated_list(
            file.path for file in images if file.parts[:-1] in unlabeled_paths
        )
        raise UserError(
            f"No directory gives a unique label to {unlabeled_files}. "
            "Put each image under either a live or a spoof directory, or list the images in a manifest."
        )

    layout = tree_roles.parse_layout(options)
    allows_splits = not layout or "split" in layout
    splits = find_split_directories(set(canonical_paths.values())) if allows_splits else {}
    directories = {
        path: _parse_directory(names, splits.get(names)) for path, names in canonical_paths.items()
    }
    if allows_splits:
        _reject_partial_split(images, directories, options, is_split_required=bool(layout))
    roles = tree_roles.assign_roles(list(directories.values()), options)
    templates = _create_record_templates(roles.names_by_directory)
    records = [
        dataclasses.replace(templates[directories[file.parts[:-1]]], path=file.path, load=file.read)
        for file in images
    ]
    return Dataset("folder", records, roles.notes, has_inferred_subjects=roles.has_inferred_subjects)


def _find_class_labels(paths: Iterable[PathParts]) -> set[bool]:
    """Return the `Record.live` values of all path components that are exactly a class alias."""
    names = {normalize_name(name) for path in paths for name in path}
    return {CLASS_ALIASES[name] for name in names if name in CLASS_ALIASES}


def _canonicalize_paths(paths: dict[PathParts, PathParts]) -> dict[PathParts, PathParts]:
    """Apply `_expand_class_directory` to the values of `paths`, if the result has both classes.

    With only one class, a name such as "spoof_data" or "client_1" may not be a label.
    """
    expanded_paths = {key: _expand_class_directory(path) for key, path in paths.items()}
    return expanded_paths if len(_find_class_labels(expanded_paths.values())) == 2 else paths


def _expand_class_directory(path: PathParts) -> PathParts:
    """Expand a compound class name: "0_real" gives "live", and "train_print_attack" "train/spoof/print"."""
    if _find_class_labels([path]):
        return path
    # Use the deepest matching directory, because a parent directory's name may be the data set's name.
    for depth in reversed(range(len(path))):
        name = path[depth]
        is_live = infer_class_label(name)
        if is_live is not None:
            class_names = ("live",) if is_live else ("spoof", extract_attack_type(name))
            expansion = filter(None, (find_split_alias(name), *class_names))
            return (*path[:depth], *expansion, *path[depth + 1 :])
    return path


def _parse_directory(path: PathParts, split_directory: SplitDirectory | None) -> ImageDirectory:
    split_depth = split_directory.depth if split_directory else -1
    names_above_class: list[str] = []
    names_below_class: list[str] = []
    is_live = None
    for depth, name in enumerate(path):
        # A path can repeat its class directory (after zip extraction) or its split name
        # (Training/BiometrikaTrain).
        if is_class_name(name):
            is_live = CLASS_ALIASES[normalize_name(name)]
        elif depth > split_depth or not find_split_alias(name):
            names = names_above_class if is_live is None else names_below_class
            names.append(name)
    split = ""
    split_index = None
    if split_directory:
        split = split_directory.split
        split_index = sum(not find_split_alias(name) for name in path[:split_depth])
    return ImageDirectory(
        bool(is_live), split, tuple(names_above_class), tuple(names_below_class), split_index
    )


def _reject_partial_split(
    images: Sequence[SourceFile],
    directories: dict[PathParts, ImageDirectory],
    options: ReaderOptions,
    *,
    is_split_required: bool,
) -> None:
    """Raise a UserError if only some paths name a split, which a generated split would silently override."""
    unassigned_paths = {path for path, directory in directories.items() if not directory.split}
    paths_without_alias = {
        path for path in unassigned_paths if not _has_train_or_test_name(directories[path])
    }
    has_split_names = len(paths_without_alias) < len(directories)
    if not unassigned_paths or not (is_split_required or has_split_names):
        return
    reported_paths = paths_without_alias or unassigned_paths
    reported_files = format_truncated_list(file.path for file in images if file.parts[:-1] in reported_paths)
    example = max(directories.values(), key=lambda directory: directory.live)
    flag = options.format_flag("layout", tree_roles.format_layout(example._replace(split_index=None)))
    raise UserError(
        f"Some directories name a split, but not those of {reported_files}. "
        f"Put each image under train, validation or test. If they are not splits, add {flag}, "
        "with subject for the level of the subject IDs."
    )


def _has_train_or_test_name(directory: ImageDirectory) -> bool:
    """Return whether any of `directory.names` is a train or test alias.

    Validation aliases are excluded, because "Dev" and "Val" are also personal names.
    """
    return any(SPLIT_ALIASES.get(find_split_alias(name)) in ("train", "test") for name in directory.names)


def _create_record_templates(
    names_by_directory: dict[ImageDirectory, dict[str, str]],
) -> dict[ImageDirectory, Record]:
    """Return the record of each directory's images, without `path` and `load`."""
    levels = zip(*(directory.names_above_class for directory in names_by_directory), strict=False)
    common_prefix = list(itertools.takewhile(lambda names: len(set(names)) == 1, levels))
    templates = {
        directory: _create_record_template(directory, name_by_role, len(common_prefix))
        for directory, name_by_role in names_by_directory.items()
    }
    for is_live in (True, False):
        clip_directories = [
            key for key, record in templates.items() if record.live == is_live and record.clip
        ]
        if len(clip_directories) < _MIN_CLIP_DIRECTORIES:
            for directory in clip_directories:
                templates[directory] = dataclasses.replace(templates[directory], clip="")
    return templates


def _create_record_template(
    directory: ImageDirectory, name_by_role: dict[str, str], common_prefix_length: int
) -> Record:
    """Return a record with the metadata of `directory`.

    For a spoof, the first name without a role below the class directory is the attack type.
    Any other such name marks the directory as a clip.
    """
    unassigned_names = list(directory.names_below_class)
    for name in name_by_role.values():
        if name in unassigned_names and name not in directory.names_above_class:
            unassigned_names.remove(name)
    attack_type = unassigned_names.pop(0) if unassigned_names and not directory.live else ""
    label = "live" if directory.live else "spoof"
    clip = "/".join((directory.split, label, *directory.names[common_prefix_length:])).lstrip("/")
    subject = name_by_role.get("subject", "")
    return Record(
        path="",
        live=directory.live,
        split=directory.split,
        subject=subject,
        finger=f"{subject}/{name_by_role['finger']}" if subject and "finger" in name_by_role else "",
        session=name_by_role.get("session", ""),
        clip=clip if unassigned_names else "",
        sensor=name_by_role.get("sensor", ""),
        attack_type=attack_type,
    )
