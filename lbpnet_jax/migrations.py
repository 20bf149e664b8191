"""Migrations of data stored by earlier releases. The functions take and return plain values."""

import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from lbpnet_jax.config_schema import CODE_FIELDS
from lbpnet_jax.errors import ReasonCode

# The config fields added after release 0.1.0, with their defaults. Every new field must be listed, or default
# workdir hashes change and stored runs no longer match their configs.
ADDED_CONFIG_DEFAULTS: Mapping[str, Any] = {
    "data.content_checks": True,
    "data.finder": "yunet",
    "data.layout": "",
    "data.live_label": "",
    "protocol.source": "",
    "protocol.hold_out": "source,session",
    "report.gallery": 0,
    "report.clip_pooling": "mean",
    "report.group_by": "",
    "train.loss": None,
    "train.eval_every": 0,
    "train.keep_best": "",
    "augment.colour_jitter": 0.0,
    "augment.custom": None,
    "optimizer.warmup_steps": 0,
    "optimizer.frozen": "",
    "optimizer.custom": None,
    "optimizer.custom_schedule": None,
}

_CODE_BY_REASON_PREFIX = {
    "unreadable": ReasonCode.UNREADABLE,
    "ambiguous": ReasonCode.AMBIGUOUS,
    "too large": ReasonCode.TOO_LARGE,
    "a heat map, not a capture": ReasonCode.NOT_A_CAPTURE,
}

# The `print_limits` of a version 1 fingerprint detector, for a flat impression at 500 dpi. The values are
# duplicated so that changes to `fingerprint.quality.DEFAULT_LIMITS` do not affect stored detectors.
_V1_FINGERPRINT_LIMITS: Mapping[str, float] = {
    "min_area": 24_000,
    "min_breadth": 0.55,
    "min_period": 4.5,
    "max_period": 14.0,
    "min_purity": 0.19,
    "max_purity": 0.9,
    "max_straightness": 0.8,
    "polarity": 1,
    "dpi": 500,
}


def remove_added_defaults(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return the flat `fields` without the entries that equal their value in `ADDED_CONFIG_DEFAULTS`."""
    added_defaults = ADDED_CONFIG_DEFAULTS.items()
    return {name: value for name, value in fields.items() if (name, value) not in added_defaults}


def migrate_run_metadata(content: Mapping[str, Any]) -> dict[str, Any]:
    """Add the keys that earlier releases did not write in a run's config.json.

    A run with `began_in_0_1` keeps that release's data split and face detector. A run without
    `dataset_readers` keeps the subjects and splits that the directory reader gave it.
    """
    return {"weights": [], "began_in_0_1": True, "dataset_readers": False, **content}


def migrate_baseline_job(job: Mapping[str, Any]) -> dict[str, Any]:
    """Add the key that earlier releases did not write in the `job` of an SVM baseline's metrics.json."""
    return {"dataset_readers": False, **job}


def migrate_code_descriptions(stored_fields: Mapping[str, Any], fields: Mapping[str, Any]) -> dict[str, Any]:
    """Match the code fields that were stored as "NAME HASH" by name, since that hash is no longer computed.

    Args:
        stored_fields: The flat fields of a stored run.
        fields: Those of the current config, whose code fields have the form "NAME@HASH".

    Returns:
        `stored_fields`, with the current description in place of each old one that has the same NAME.
    """
    migrated = dict(stored_fields)
    for name in CODE_FIELDS:
        legacy_match = re.fullmatch(r"(.+) [0-9a-f]{16}", str(stored_fields.get(name)))
        if legacy_match and str(fields.get(name)).startswith(f"{legacy_match[1]}@"):
            migrated[name] = fields[name]
    return migrated


def migrate_detector_v1_arrays(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Rename the OOD center and radius arrays. An `inverse_radius` of 0 means that the check is disabled."""
    migrated = dict(arrays)
    center = migrated.pop("head:centre", None)
    inverse_radius = migrated.pop("head:inverse_radius", None)
    if center is not None and inverse_radius is not None and inverse_radius[0] > 0:
        migrated["familiar_centre"] = center
        migrated["familiar_radius"] = 1 / inverse_radius
    return migrated


def migrate_detector_v1_metadata(metadata: Mapping[str, str]) -> dict[str, str]:
    """Add the face and fingerprint input checks that need no training statistics to version 1 metadata."""
    preprocessing = json.loads(metadata["preprocessing"])
    network = json.loads(metadata["architecture"])["network"]
    is_nuaa = "nuaa/" in metadata["trained_on"]
    uses_faces = preprocessing["crop"] == "face" or preprocessing["max_side"] or is_nuaa
    suits_fingerprints = network in ("caffenet", "googlenet", "resnet") or "livdet/" in metadata["trained_on"]
    if preprocessing["crop"] == "foreground" or (suits_fingerprints and not uses_faces):
        preprocessing["print_limits"] = _V1_FINGERPRINT_LIMITS
    elif preprocessing["max_side"] and is_nuaa:
        preprocessing["face_check"] = "cascade"
    return {**metadata, "preprocessing": json.dumps(preprocessing)}


def migrate_checkpoint_key(key: str) -> str:
    """Rename the keys of a linear probe's moments, which 0.1.0 stored as an optimizer state."""
    return re.sub(r"^state:optimizer:(batches|mean|covariance)$", r"state:moments:\1", key)


def migrate_stress_warning(warning: str) -> str:
    """Reword an earlier release's "EER 3.0% to 61.0%", which reads as an interval."""
    if not warning.startswith("The detector collapses under stress"):
        return warning
    return re.sub(r"([\d.]+%) to ([\d.]+%)", r"\1 before, \2 after", warning)


def migrate_reason_to_code(reason: str) -> ReasonCode:
    """Return the code of a file that could not be decoded, for a score file that predates `reason_code`."""
    return _CODE_BY_REASON_PREFIX.get(reason.partition(":")[0], ReasonCode.NONE)
