"""Finds the directories that define a user's train, validation and test splits."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from lbpnet_jax.data.name_aliases import CLASS_ALIASES, is_class_name, normalize_name
from lbpnet_jax.data.readers.directory_names import find_split_alias, resolve_split_names

PathParts = tuple[str, ...]


class SplitDirectory(NamedTuple):
    """The component of a path that names its split.

    Attributes:
        depth: The index of the component.
        split: "train", "validation" or "test".
    """

    depth: int
    split: str


def find_split_directories(paths: Collection[PathParts]) -> dict[PathParts, SplitDirectory]:
    """Return the split directory of each of `paths` that has one.

    A level defines splits only if all of its names are split aliases, so "Dev" can also be a subject ID.

    Raises:
        UserError: If `resolve_split_names` finds a level's names ambiguous.
    """
    names_by_level = defaultdict(set)
    for path in paths:
        for depth, name in enumerate(path):
            if not is_class_name(name):
                names_by_level[_get_level_key(path, depth)].add(name)
    splits_by_level = {
        level: resolve_split_names(names)
        for level, names in names_by_level.items()
        if all(map(find_split_alias, names))
    }
    matches = {}
    for path in paths:
        for depth, name in enumerate(path):
            splits = splits_by_level.get(_get_level_key(path, depth), {})
            # A deeper directory level overrides a shallower level only if the deeper level has a train split.
            # Thus train/val/live is validation data if train/train/live exists, and test/Dev/live is test
            # data.
            if name in splits and (path not in matches or "train" in splits.values()):
                matches[path] = SplitDirectory(depth, splits[name])
    return matches


def _get_level_key(path: PathParts, depth: int) -> tuple[bool | None, int]:
    """Key a level by its enclosing class and depth, because only spoof paths have an attack type level."""
    classes = (CLASS_ALIASES.get(normalize_name(name)) for name in path[:depth])
    enclosing_class = next((is_live for is_live in classes if is_live is not None), None)
    return enclosing_class, depth
