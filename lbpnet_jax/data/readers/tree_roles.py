"""Assigns a role, such as subject, session or sensor, to each level of a directory tree.

The number of directories in a level is never used as evidence: it cannot distinguish subjects from sessions.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from lbpnet_jax.data.messages import format_truncated_list
from lbpnet_jax.data.name_aliases import fold_case
from lbpnet_jax.data.readers.directory_names import infer_directory_role
from lbpnet_jax.data.readers.reader_options import ReaderOptions
from lbpnet_jax.errors import UserError

ROLES = ("split", "label", "subject", "session", "sensor", "finger", "other")


class ImageDirectory(NamedTuple):
    """The parsed path of a directory that contains images.

    Attributes:
        live: The class that the path names.
        split: The split that the path names, or "".
        names_above_class: The components before the class directory, without split directories.
        names_below_class: The components after the class directory, without split directories.
        split_index: The index of "split" in this path's layout, or None without a split directory.
    """

    live: bool
    split: str
    names_above_class: tuple[str, ...]
    names_below_class: tuple[str, ...]
    split_index: int | None

    @property
    def names(self) -> tuple[str, ...]:
        """The components that name neither the class nor the split."""
        return self.names_above_class + self.names_below_class


class RoleAssignment(NamedTuple):
    """The result of `assign_roles`.

    Attributes:
        names_by_directory: For each directory, the path component that has each role.
        notes: A warning for the report if subjects were inferred.
        has_inferred_subjects: Whether the subject level was inferred without a layout.
    """

    names_by_directory: dict[ImageDirectory, dict[str, str]]
    notes: list[str]
    has_inferred_subjects: bool


class _Level(NamedTuple):
    position: int  # The level's index in `ImageDirectory.names` of a live directory.
    distance_from_end: int
    names: dict[str, str]  # Maps each case-folded directory name to its first original spelling.

    def format_names(self, limit: int) -> str:
        return format_truncated_list(sorted(self.names.values()), limit)


def parse_layout(options: ReaderOptions) -> list[str]:
    """Split `options.layout` into roles. An empty layout gives an empty list.

    Raises:
        UserError: If a role is unknown, "label" is missing, or a role other than "other" repeats.
    """
    roles = [role.strip().lower() for role in options.layout.replace("\\", "/").split("/") if role.strip()]
    has_repeated_role = any(roles.count(role) > 1 for role in roles if role != "other")
    if roles and (set(roles) - set(ROLES) or "label" not in roles or has_repeated_role):
        raise UserError(
            f"The layout {options.layout} is invalid. It must name each directory level above a live image, "
            f"as in {options.format_flag('layout', 'label/subject')}. "
            f"It needs label, and may have {', '.join(role for role in ROLES if role != 'label')}."
        )
    return roles


def format_layout(
    directory: ImageDirectory, roles: Sequence[str] = (), subject_index: int | None = None
) -> str:
    """Suggest a layout for an error message or a note.

    Args:
        directory: The directory that the layout must fit.
        roles: The known role of each of `directory.names`. Unknown and repeated roles become "other".
        subject_index: The index in `directory.names` to mark as the subject.

    Returns:
        A value for `ReaderOptions.layout`, such as "split/label/subject".
    """
    layout: list[str] = []
    for index in range(len(directory.names)):
        role = roles[index] if index < len(roles) else ""
        if index == subject_index:
            role = "subject"
        layout.append(role if role and role not in layout else "other")
    layout.insert(len(directory.names_above_class), "label")
    if directory.split_index is not None:
        layout.insert(directory.split_index, "split")
    return "/".join(layout)


def assign_roles(directories: Sequence[ImageDirectory], options: ReaderOptions) -> RoleAssignment:
    """Assign roles to directory levels from `options.layout`, or else from the directory names.

    Args:
        directories: Every directory that contains images. The live ones, if any, define the levels.
        options: Supplies the optional `layout`.

    Returns:
        The subject, session, sensor and finger name of each directory, where known.

    Raises:
        UserError: If the layout does not fit the tree, or there is none and the subject level is ambiguous.
    """
    reference_directories = [directory for directory in directories if directory.live] or directories
    deepest = max(reference_directories, key=lambda directory: len(directory.names))
    level_count = len(deepest.names)
    levels = [_Level(index, level_count - index, {}) for index in range(level_count)]
    for directory in reference_directories:
        for level, name in zip(levels, directory.names, strict=False):
            level.names.setdefault(fold_case(name), name)

    roles = [infer_directory_role(level.names.values()) if len(level.names) > 1 else "" for level in levels]
    layout = parse_layout(options)
    if layout:
        layout_roles = [role for role in layout if role not in ("split", "label")]
        if len(layout_roles) != level_count:
            raise UserError(
                f"The layout {options.layout} does not fit the directory tree, whose levels are "
                f"{format_layout(deepest, roles)}. Use subject for the level of the subject IDs."
            )
        roles = layout_roles

    notes = []
    subject_level = None if layout else _infer_subject_level(directories, levels, roles, deepest, options)
    if subject_level:
        roles[subject_level.position] = "subject"
        subjects = subject_level.format_names(limit=5)
        flag = options.format_flag("layout", format_layout(deepest, roles))
        notes.append(
            f"These directories were inferred to be subjects: {subjects}. If they are not, the metrics may "
            f"be optimistic. If they are, confirm it with {flag}."
        )

    names_by_directory: dict[ImageDirectory, dict[str, str]] = {directory: {} for directory in directories}
    for level, role in zip(levels, roles, strict=True):
        if role not in ("", "other"):
            for directory, name in _get_level_names(level, directories).items():
                names_by_directory[directory].setdefault(role, name)
    return RoleAssignment(names_by_directory, notes, has_inferred_subjects=subject_level is not None)


def _infer_subject_level(
    directories: Sequence[ImageDirectory],
    levels: list[_Level],
    roles: list[str],
    example: ImageDirectory,
    options: ReaderOptions,
) -> _Level | None:
    """Return the only level whose names occur in both classes, unless it has another role in `roles`."""
    live_directories = [directory for directory in directories if directory.live]
    if not live_directories:
        return None
    spoof_names = {
        fold_case(name) for directory in directories if not directory.live for name in directory.names
    }
    is_live_only = len(live_directories) == len(directories)
    varying_levels = [level for level in levels if len(level.names) > 1]
    shared_levels = [
        level for level in varying_levels if is_live_only or len(spoof_names & level.names.keys()) > 1
    ]
    if not shared_levels:
        return None
    candidates = [
        level
        for level in varying_levels
        if level in shared_levels
        or (not roles[level.position] and _is_one_to_many(level, shared_levels[0], live_directories))
    ]
    if all(roles[level.position] for level in candidates):
        return None
    if len(candidates) == 1:
        return candidates[0]

    first, second, *_ = sorted(candidates, key=lambda level: bool(roles[level.position]))
    first_names = first.format_names(limit=3)
    second_names = second.format_names(limit=3)
    message = f"Either {first_names} or {second_names} could be the subjects' directories."
    for level, names in ((first, first_names), (second, second_names)):
        if not roles[level.position]:
            flag = options.format_flag("layout", format_layout(example, roles, level.position))
            message += f" If the subjects are {names}, add {flag}."
    raise UserError(message)


def _is_one_to_many(level: _Level, other_level: _Level, directories: Sequence[ImageDirectory]) -> bool:
    """Return whether any name in `level` is paired with several names in `other_level`."""
    paired_names = defaultdict(set)
    for directory in directories:
        if len(directory.names) > max(level.position, other_level.position):
            name = fold_case(directory.names[level.position])
            paired_names[name].add(fold_case(directory.names[other_level.position]))
    return any(len(names) > 1 for names in paired_names.values())


def _get_level_names(level: _Level, directories: Sequence[ImageDirectory]) -> dict[ImageDirectory, str]:
    """Return each directory's name at `level`. Spoof paths may be deeper, so they are aligned by name."""
    names = {}
    spoof_directories_by_depth = defaultdict(list)
    for directory in directories:
        if not directory.live:
            spoof_directories_by_depth[len(directory.names)].append(directory)
        elif level.position < len(directory.names):
            names[directory] = directory.names[level.position]
    is_spoof_only = not any(directory.live for directory in directories)
    for depth, group in spoof_directories_by_depth.items():
        if depth == 0:
            continue
        best_index = max(range(depth), key=partial(_compute_alignment_score, level, group))
        similarity, _ = _compute_alignment_score(level, group, best_index)
        if similarity > 0 or is_spoof_only:
            names |= {directory: directory.names[best_index] for directory in group}
    return names


def _compute_alignment_score(
    level: _Level, directories: list[ImageDirectory], index: int
) -> tuple[float, bool]:
    """Return the Jaccard similarity of `level` and the names at `index`, and a tie-breaker on position."""
    names = {fold_case(directory.names[index]) for directory in directories}
    similarity = len(names & level.names.keys()) / len(names | level.names.keys())
    return similarity, len(directories[0].names) - index == level.distance_from_end
