"""Conversion between `EvaluationReport` and the content of metrics.json.

Each table maps a stored key to the attribute that holds its value. Users' files depend on the keys: after
renaming an attribute, change only its table value.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Union, get_args, get_origin, get_type_hints

from lbpnet_jax.evaluation.intervals import ConfidenceIntervals, Interval
from lbpnet_jax.evaluation.metrics import Metrics
from lbpnet_jax.evaluation.results import (
    ClipMetrics,
    DataDescription,
    EvaluationReport,
    GroupMetrics,
    SubjectErrors,
    SubjectRate,
    TrainingDescription,
    UnassessedSummary,
)
from lbpnet_jax.evaluation.robustness import RateChange, StressResult
from lbpnet_jax.evaluation.validation_history import ValidationPoint
from lbpnet_jax.migrations import migrate_stress_warning
from lbpnet_jax.stored_keys import KeyTable, serialize_attributes

_METRICS_KEYS: KeyTable = {
    "eer": "eer",
    "auc": "auc",
    "accuracy": "accuracy",
    "hter": "hter",
    "far": "far",
    "frr": "frr",
    "apcer": "apcer",
    "bpcer": "bpcer",
    "acer": "acer",
    "apnrr": "apnrr",
    "bpnrr": "bpnrr",
    "bpcer10": "bpcer10",
    "bpcer20": "bpcer20",
    "bpcer100": "bpcer100",
    "live": "live_count",
    "spoof": "spoof_count",
    "unassessed": "unassessed_count",
}

_KEY_TABLES: Mapping[type, KeyTable] = {
    EvaluationReport: {
        "threshold": "threshold",
        "test": "test",
        "dev": "dev",
        "intervals": "intervals",
        "by_attack_type": "by_attack_type",
        "by_sensor": "by_sensor",
        "by_source": "by_source",
        "by_subject": "by_subject",
        "unassessed": "unassessed",
        "warnings": "warnings",
        "clips": "clips",
        "groups": "groups",
        "worst_subject": "worst_subjects",
        "stress": "stress",
        "data": "data",
        "training": "training",
        "ready": "baseline",
        "weights": "weight_files",
        "left_out": "skipped_files",
        "tuning": "svm_settings",
        "method": "svm_version",
        "job": "svm_job",
    },
    Metrics: _METRICS_KEYS,
    GroupMetrics: {**_METRICS_KEYS, "intervals": "intervals"},
    ClipMetrics: {"pooling": "pooling", **_METRICS_KEYS, "intervals": "intervals"},
    ConfidenceIntervals: {
        "unit": "unit",
        "units": "unit_count",
        "live": "live_unit_count",
        "spoof": "spoof_unit_count",
        "bounds": "bounds",
    },
    SubjectErrors: {
        "live": "live_count",
        "live_rejected": "rejected_live_count",
        "spoof": "spoof_count",
        "spoof_accepted": "accepted_spoof_count",
    },
    SubjectRate: {
        "subject": "subject",
        "rate": "rate",
        "errors": "error_count",
        "samples": "sample_count",
    },
    UnassessedSummary: {
        "live": "live_count",
        "spoof": "spoof_count",
        "reasons": "reason_counts",
        "reason_codes": "reason_code_counts",
    },
    StressResult: {
        "images": "image_count",
        "eer": "eer",
        "far": "far",
        "frr": "frr",
        "hter": "hter",
        "apnrr": "apnrr",
        "bpnrr": "bpnrr",
        "unassessed": "unassessed_count",
        "changed": "changed_fraction",
        "flipped": "flipped_fraction",
        "collapsed": "collapses",
    },
    DataDescription: {
        "name": "name",
        "synthetic": "is_synthetic",
        "protocol": "protocol",
        "unchecked": "skips_input_checks",
    },
    TrainingDescription: {
        "seed": "seed",
        "weights": "weights",
        "steps": "step_count",
        "batch_size": "batch_size",
        "threshold_rule": "threshold_rule",
        "dev": "dev_split",
        "unlike_paper": "paper_deviations",
        "validation": "validation_history",
        "keep_best": "keep_best",
        "best_step": "best_step",
    },
    ValidationPoint: {
        "step": "step",
        "eer": "eer",
        "auc": "auc",
        "accuracy": "accuracy",
        "hter": "hter",
        "acer": "acer",
        "apcer": "apcer",
        "bpcer": "bpcer",
        "log_loss": "log_loss",
    },
}

# Keys that metrics.json omits when their value is None. Every other None value is stored as null.
_OPTIONAL_KEYS: Mapping[type, set[str]] = {
    StressResult: {"flipped"},
    EvaluationReport: {
        "clips",
        "groups",
        "worst_subject",
        "stress",
        "data",
        "training",
        "ready",
        "weights",
        "left_out",
        "tuning",
        "method",
        "job",
    },
    DataDescription: {"protocol", "unchecked"},
    TrainingDescription: {"validation", "keep_best", "best_step"},
}


def serialize_report(report: EvaluationReport) -> dict[str, Any]:
    """Return the content of metrics.json, as plain dicts and lists."""
    return _serialize_value(report)


def deserialize_report(content: Mapping[str, Any]) -> EvaluationReport:
    """Parse the content of any release's metrics.json. Keys that a release lacked get default values.

    Raises:
        TypeError: If `content` lacks a key that every release writes.
    """
    report = _deserialize_value(content, EvaluationReport)
    return dataclasses.replace(report, warnings=list(map(migrate_stress_warning, report.warnings)))


def _serialize_value(value: Any) -> Any:
    if type(value) in _KEY_TABLES:
        optional_keys = _OPTIONAL_KEYS.get(type(value), set())
        content = serialize_attributes(value, _KEY_TABLES[type(value)])
        if isinstance(value, TrainingDescription):
            content |= value.recipe_details
        value = {key: item for key, item in content.items() if item is not None or key not in optional_keys}
    if isinstance(value, Mapping):
        return {key: _serialize_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_serialize_value(item) for item in value]
    return value


def _deserialize_value(value: Any, annotation: Any) -> Any:
    """Convert the JSON `value` to the type `annotation`, recursing through attribute type hints."""
    if value is None:
        return None
    if (
        get_origin(annotation) is Union
    ):  # Every union annotation in the report classes has the form `T | None`.
        return _deserialize_value(value, get_args(annotation)[0])
    if annotation in _KEY_TABLES:
        attribute_types = get_type_hints(annotation)
        arguments = {
            attribute: _deserialize_value(value[key], attribute_types[attribute])
            for key, attribute in _KEY_TABLES[annotation].items()
            if key in value
        }
        if annotation is TrainingDescription:
            arguments["recipe_details"] = {
                key: value[key] for key in value if key not in _KEY_TABLES[annotation]
            }
        return annotation(**arguments)
    if annotation in (Interval, RateChange):
        return annotation(*value)
    if get_origin(annotation) is Sequence:
        return [_deserialize_value(item, get_args(annotation)[0]) for item in value]
    if get_origin(annotation) in (dict, Mapping):
        _, item_type = get_args(annotation)
        return {name: _deserialize_value(item, item_type) for name, item in value.items()}
    return value
