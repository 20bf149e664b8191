"""Aliases of class, split and material names, and the normalization that precedes a lookup."""

import re
import unicodedata

# Maps a normalized class name to `Record.live`.
CLASS_ALIASES = {
    **dict.fromkeys(("live", "alive", "real", "bonafide", "genuine", "client"), True),
    **dict.fromkeys(("spoof", "spoofs", "spoofed", "fake", "fakes"), False),
    **dict.fromkeys(("attack", "attacks", "imposter", "impostor"), False),
}
# Maps a normalized split name to `Record.split`.
SPLIT_ALIASES = {
    **dict.fromkeys(("train", "training", "trn"), "train"),
    **dict.fromkeys(("validation", "val", "valid", "dev", "devel", "development"), "validation"),
    **dict.fromkeys(("test", "testing", "tst", "holdout", "heldout", "eval", "evaluation"), "test"),
}

_MATERIAL_ALIASES = {"gelatine": "gelatin", "ecoflex0050": "ecoflex", "playdough": "playdoh"}
_SEPARATOR_PATTERN = re.compile(r"[\s_-]+")


def fold_case(name: str) -> str:
    """Apply Unicode NFKC normalization and case folding, for case-insensitive comparison."""
    return unicodedata.normalize("NFKC", name).casefold()


def normalize_name(name: str) -> str:
    """Fold case, remove separators and resolve material aliases.

    >>> normalize_name("Wood Glue"), normalize_name("Gelatine")
    ('woodglue', 'gelatin')
    """
    compact_name = _SEPARATOR_PATTERN.sub("", fold_case(name))
    return _MATERIAL_ALIASES.get(compact_name, compact_name)


def is_class_name(name: str) -> bool:
    """Return whether `name` is a key of `CLASS_ALIASES` after normalization."""
    return normalize_name(name) in CLASS_ALIASES
