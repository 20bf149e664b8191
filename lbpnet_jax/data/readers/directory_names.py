"""Infers a class, a split or a level's role (session, sensor, finger) from directory names."""

import functools
import re
from collections.abc import Collection, Iterable

from lbpnet_jax.data.name_aliases import CLASS_ALIASES, SPLIT_ALIASES, fold_case, normalize_name
from lbpnet_jax.errors import UserError


def _create_token_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


# The tokens allowed in a directory name in addition to a live class alias. A name with any other token, such
# as "real_estate", is not parsed as a class label.
_NEUTRAL_TOKENS = _create_token_set(
    "class data set face faces finger fingers print prints frames samples raw person people "
    "image images img imgs photo photos pics pictures video videos captures selfie selfies subjects users"
)
_NEGATION_TOKENS = _create_token_set("no non not anti un without")
# A directory level has a role if most of its names contain one of that role's tokens.
_TOKENS_BY_ROLE = {
    "session": _create_token_set(
        "day days session sessions sess week month date visit round batch morning evening night "
        "monday tuesday wednesday thursday friday saturday sunday mon tue tues wed thu thur thurs fri sat "
        "sun jan feb mar apr jun jul aug sep oct nov dec today yesterday"
    ),
    "sensor": _create_token_set(
        "cam camera webcam phone smartphone mobile iphone android ipad tablet laptop pc kiosk device sensor "
        "scanner pixel galaxy samsung huawei xiaomi logitech rgb ir nir front rear "
        "biometrika italdata sagem digital crossmatch match identix greenbit bit scan swipe futronic secugen"
    ),
    "finger": _create_token_set("finger thumb index middle ring little pinky left right"),
    "other": _create_token_set(
        "indoor outdoor indoors outdoors light lighting bright dark dim normal controlled adverse room "
        "office home lab site glasses take shot clip video vid part fold split enrol enroll enrollment "
        "probe gallery"
    ),
}
_SPLIT_SUFFIX_PATTERN = re.compile("(set|data|dataset|split|dir|images|imgs|files|list)$")
_DATE_PATTERN = re.compile(r"(19|20)\d\d([-_.]?)[01]\d\2[0-3]\d|[0-3]?\d[-_.][0-3]?\d[-_.](19|20)\d\d")


@functools.lru_cache(maxsize=4096)
def _tokenize_name(name: str) -> tuple[str, ...]:
    """Split at separators, digits and camel case: "01_BiometrikaTrain" gives ("biometrika", "train")."""
    text = fold_case(re.sub("(?<=[a-z])(?=[A-Z])", " ", name))
    text = re.sub(r"bona[\W_]+fide", "bonafide", text)
    return tuple(re.findall(r"[^\W\d_]+", text))


def infer_class_label(name: str) -> bool | None:
    """Return True for a live class name, False for a spoof class name, and None for any other name.

    >>> infer_class_label("0_real"), infer_class_label("print_attack"), infer_class_label("not_live")
    (True, False, None)
    """
    tokens = set(_tokenize_name(name))
    classes = {CLASS_ALIASES[token] for token in tokens & CLASS_ALIASES.keys()}
    if len(classes) != 1 or tokens & _NEGATION_TOKENS:
        return None
    is_live = classes.pop()
    unknown_tokens = tokens - CLASS_ALIASES.keys() - _NEUTRAL_TOKENS
    if is_live and not all(map(find_split_alias, unknown_tokens)):
        return None
    return is_live


def extract_attack_type(name: str) -> str:
    """Return the attack type in a spoof class name: "print" for "train_print_attack"."""
    ignored_tokens = CLASS_ALIASES.keys() | (_NEUTRAL_TOKENS - {"print", "photo", "video"})
    tokens = [token for token in _tokenize_name(name) if token not in ignored_tokens]
    return " ".join(token for token in tokens if not find_split_alias(token))


def find_split_alias(name: str) -> str:
    """Return the key of `SPLIT_ALIASES` in a name such as "SET_training", or "" unless exactly one occurs."""
    tokens = (normalize_name(name), *_tokenize_name(name))
    aliases = {_SPLIT_SUFFIX_PATTERN.sub("", token) for token in tokens} & SPLIT_ALIASES.keys()
    return aliases.pop() if len(aliases) == 1 else ""


def resolve_split_names(names: Iterable[str]) -> dict[str, str]:
    """Map sibling names to splits. "eval" means validation if another name means test, and otherwise test.

    Args:
        names: Names for which `find_split_alias` is not empty.

    Returns:
        "train", "validation" or "test", by name.

    Raises:
        UserError: If `names` includes "eval", a validation name and a test name.
    """
    aliases = {name: find_split_alias(name) for name in names}
    splits = {name: SPLIT_ALIASES[alias] for name, alias in aliases.items()}
    eval_names = [name for name, alias in aliases.items() if alias.startswith("eval")]
    if eval_names and any(split == "test" for name, split in splits.items() if name not in eval_names):
        if "validation" in splits.values():
            raise UserError(
                f"The split name {eval_names[0]} is ambiguous, because a validation and a test split both "
                "exist. Rename or move it."
            )
        splits |= dict.fromkeys(eval_names, "validation")
    return splits


def infer_directory_role(names: Collection[str]) -> str:
    """Return the role that more than half of a level's names match, or "" if they could be subject IDs."""
    for role in _TOKENS_BY_ROLE:
        match_count = sum(_matches_role(name, role) for name in names)
        if match_count > len(names) / 2:
            return role
    return ""


def _matches_role(name: str, role: str) -> bool:
    if role == "session" and _DATE_PATTERN.match(name):
        return True
    return not _TOKENS_BY_ROLE[role].isdisjoint(_tokenize_name(name))
