"""Formatting of path lists and skip reasons for one-line messages."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

# The maximum number of skip reasons that are listed separately. Less frequent skip reasons are aggregated
# into one message.
MAX_SKIP_REASONS = 10


def format_truncated_list(items: Iterable[str], limit: int = 5) -> str:
    """Join the first `limit` items, and count the remainder. An item over 200 characters is abbreviated.

    >>> format_truncated_list(["a", "b", "c"], limit=2)
    'a, b and 1 more'
    """
    items = list(items)
    text = ", ".join(item if len(item) <= 200 else f"{item[:100]}…{item[-90:]}" for item in items[:limit])
    return f"{text} and {len(items) - limit:,} more" if len(items) > limit else text


def format_skip_reasons(skip_reasons: Mapping[str, str]) -> list[str]:
    """Return one sentence for each distinct reason in `skip_reasons`, which maps paths to reasons."""
    paths_by_reason = defaultdict(list)
    for path, reason in sorted(skip_reasons.items()):
        paths_by_reason[reason].append(path)
    reasons_by_frequency = sorted(paths_by_reason, key=lambda reason: -len(paths_by_reason[reason]))
    for reason in reasons_by_frequency[MAX_SKIP_REASONS:]:
        paths_by_reason["other reasons"] += paths_by_reason.pop(reason)
    sentences = []
    for reason, paths in paths_by_reason.items():
        noun = "file" if len(paths) == 1 else "files"
        sentences.append(f"Left out {len(paths):,} {noun} ({reason}): {format_truncated_list(paths)}.")
    return sentences
