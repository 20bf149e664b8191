"""The fields of an experiment config: one entry each, with its default, type, limits and description."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any


@dataclasses.dataclass(frozen=True)
class Field:
    """The schema of a config field.

    Attributes:
        value_type: `bool`, `int`, `float`, `str`, `tuple` (of strings), `dict`, or `object` for user code.
        default: The value that disables the field's feature, where it has one.
        description: One line of Markdown for the manual.
        limits: The inclusive minimum and maximum of a number.
        choices: The valid values of a string, besides `default`. It is empty if any is valid, or if a
            registry defines them.
        requires: The name of another field, and the value without which this field has no effect.
    """

    value_type: type
    default: Any
    description: str
    limits: tuple[float, float] | None = None
    choices: tuple[str, ...] = ()
    requires: tuple[str, str] | None = None


_NON_NEGATIVE = (0, math.inf)

FIELDS: Mapping[str, Field] = {
    "seed": Field(
        int, 0, "Seeds the weights, data order, augmentation and validation split.", (0, 2**31 - 1)
    ),
    "published": Field(str, "", "The paper's results to show in the report: a key of `REFERENCE_RESULTS`."),
    "data.name": Field(str, "folder", "`folder` for your own data, or data set names joined by commas."),
    "data.source": Field(str, "", "The path of a directory, archive or manifest. Commas join several."),
    "data.layout": Field(str, "", "The role of each directory level, such as `label/subject/session`."),
    "data.live_label": Field(str, "", "The numeric label that means live in a manifest."),
    "data.skip_corrupt": Field(bool, False, "Excludes unreadable images instead of stopping."),
    "data.content_checks": Field(
        bool, True, "If false, training and its test skip the fingerprint and face crop checks, as papers do."
    ),
    "data.crop": Field(str, "none", "The region to score: `none`, `face`, `foreground` or `ridges`."),
    "data.finder": Field(
        str,
        "yunet",
        "The face detector: `yunet` or `cascade`.",
        choices=("yunet", "cascade"),
        requires=("data.crop", "face"),
    ),
    "data.margin": Field(
        float,
        0.2,
        "Context on each side of a face, as a fraction of its width.",
        (0, 10),
        requires=("data.crop", "face"),
    ),
    "data.size": Field(int, 256, "The side of the network's square input, in pixels.", (1, 4096)),
    "data.channels": Field(int, 3, "1 for grayscale, 3 for RGB."),
    "data.resize": Field(bool, True, "If false, crops a window at the native resolution."),
    "protocol.name": Field(str, "official", "The protocol that splits the data."),
    "protocol.material": Field(str, "", "The spoof materials that the protocol selects or holds out."),
    "protocol.sensor": Field(str, "", "The sensors that the protocol selects or holds out."),
    "protocol.source": Field(str, "", "The test source of `leave_source_out`."),
    "protocol.validation": Field(float, 0.0, "The fraction of the training data to use for validation."),
    "protocol.folds": Field(int, 0, "The number of cross-validation folds. 0 disables cross-validation."),
    "protocol.fold": Field(int, 0, "The index of the test fold, from 0."),
    "protocol.hold_out": Field(str, "source,session", "What a generated test split holds out, or `none`."),
    "model.network": Field(str, "", "The name of a registered network."),
    "model.options": Field(dict, {}, "The network's constructor arguments."),
    "model.weights": Field(str, "random", "The initial weights: a file, a hub name, `imagenet` or `random`."),
    "model.embedding": Field(
        int, 0, "The embedding size of a Siamese network. 0 is a classifier.", (0, 4096)
    ),
    "model.mirror_average": Field(
        bool, False, "Averages the outputs for an image and its mirror image, at twice the cost."
    ),
    "train.steps": Field(int, 1000, "The maximum number of training steps.", (1, 1_000_000)),
    "train.max_epochs": Field(int, 0, "The maximum number of epochs. 0 sets no maximum.", _NON_NEGATIVE),
    "train.batch_size": Field(int, 32, "Examples per step, over all devices.", (1, 4096)),
    "train.sampling": Field(str, "shuffled", "`shuffled`, `balanced`, `pairs` or `same_finger_pairs`."),
    "train.equalized_copies": Field(bool, False, "Adds a histogram-equalized copy of each training image."),
    "train.precision": Field(str, "float32", "Gradient precision: `float32`, `tensorfloat32` or `bfloat16`."),
    "train.loss": Field(object, None, "A JAX function from the heads and the batch to the loss."),
    "train.eval_every": Field(
        int, 0, "The number of steps between validations. 0 disables them.", (0, 1_000_000)
    ),
    "train.keep_best": Field(
        str,
        "",
        "Selects the weights by validation `eer`, `auc`, `accuracy`, `hter`, `acer` or `log_loss`.",
        choices=("eer", "auc", "accuracy", "hter", "acer", "log_loss"),
    ),
    "train.checkpoint_seconds": Field(float, 60.0, "The interval between checkpoints.", _NON_NEGATIVE),
    "augment.mirror": Field(bool, False, "Mirrors half of the training images."),
    "augment.distorted_patch": Field(
        int, 0, "For `ridge`: the side of a patch, with exposure, blur and noise distortion, added per image."
    ),
    "augment.colour_jitter": Field(
        float, 0.0, "The maximum change of brightness, contrast and color.", (0, 1)
    ),
    "augment.custom": Field(object, None, "A JAX function from a key and an image to an image."),
    "optimizer.name": Field(
        str,
        "sgd",
        "`sgd`, `adamw`, or `ridge` for a linear probe on a frozen backbone.",
        choices=("sgd", "adamw", "ridge"),
    ),
    "optimizer.learning_rate": Field(float, 0.01, "The base learning rate.", _NON_NEGATIVE),
    "optimizer.schedule": Field(
        str, "constant", "`constant`, `inv`, or `cosine`, which decays to 0 at the last step."
    ),
    "optimizer.gamma": Field(
        float, 1e-4, "`inv` scales the rate by (1 + gamma x step)^-power.", _NON_NEGATIVE
    ),
    "optimizer.power": Field(float, 0.75, "The exponent of the `inv` schedule.", _NON_NEGATIVE),
    "optimizer.momentum": Field(float, 0.9, "SGD's momentum, or AdamW's b1.", (0, 1)),
    "optimizer.weight_decay": Field(float, 0.0, "The weight decay, or the ridge penalty.", _NON_NEGATIVE),
    "optimizer.decay_biases": Field(bool, False, "Applies the weight decay to biases too."),
    "optimizer.bias_rate": Field(float, 1.0, "The learning rate multiplier of biases.", _NON_NEGATIVE),
    "optimizer.head_rate": Field(float, 1.0, "The learning rate multiplier of classifiers.", _NON_NEGATIVE),
    "optimizer.warmup_steps": Field(int, 0, "Linear warm-up steps, up to half of the run.", _NON_NEGATIVE),
    "optimizer.frozen": Field(str, "", "Glob patterns of the layers to freeze, joined by commas."),
    "optimizer.custom": Field(object, None, "An optax optimizer, or a function from the schedule to one."),
    "optimizer.custom_schedule": Field(object, None, "A function from the step to the learning rate."),
    "threshold.rule": Field(
        str,
        "equal_error",
        "`fixed`, `equal_error` or `held_out_live`.",
        choices=("fixed", "equal_error", "held_out_live"),
    ),
    "threshold.value": Field(float, 0.5, "The threshold of `fixed`, and `held_out_live`'s fallback.", (0, 1)),
    "report.stress_sample": Field(
        int, 200, "Test images per stress test. 0 skips all but `report.stress_full`.", _NON_NEGATIVE
    ),
    "report.stress_full": Field(tuple, (), "The stress tests that use all test images."),
    "report.clip_pooling": Field(
        str,
        "mean",
        "A clip's score from its frames' scores: `mean`, `median`, `min` or `max`.",
        choices=("mean", "median", "min", "max"),
    ),
    "report.group_by": Field(str, "", "The manifest columns to give error rates by, joined by commas."),
    "report.gallery": Field(int, 0, "The number of misclassified test images in the report.", (0, 100)),
}

DEFAULTS: Mapping[str, Any] = {name: field.default for name, field in FIELDS.items()}
CODE_FIELDS = tuple(name for name, field in FIELDS.items() if field.value_type is object)

TYPE_NAMES: Mapping[type, str] = {
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    tuple: "list of strings",
    dict: "dict",
    object: "code",
}


def format_field_table() -> str:
    """Return the manual's Markdown table of all fields."""
    lines = ["| Field | Type | Default | Limits | Description |", "|---|---|---|---|---|"]
    for name, field in FIELDS.items():
        type_name = TYPE_NAMES[field.value_type]
        limits = _format_limits(field.limits)
        lines.append(f"| `{name}` | {type_name} | `{field.default!r}` | {limits} | {field.description} |")
    return "\n".join(lines)


def _format_limits(limits: tuple[float, float] | None) -> str:
    if limits is None:
        return ""
    minimum, maximum = limits
    return f"at least {minimum:,}" if math.isinf(maximum) else f"{minimum:,} to {maximum:,}"
