"""The keys of stored formats. Each table maps a stored key to the Python attribute that holds its value.

Users' files depend on the keys and their order. After renaming an attribute, change only its table value.
"""

from collections.abc import Mapping
from typing import Any, NotRequired, TypedDict

KeyTable = Mapping[str, str]


class WeightProvenance(TypedDict):
    """The origin of a pretrained weight file, with the keys that runs, detector files and exports store.

    Attributes:
        name: The file's name.
        sha256: Its checksum.
        address: Its publisher's URL, unless the user supplied the file.
        licence: Its license, unless the user supplied the file.
    """

    name: str
    sha256: str
    address: NotRequired[str]
    licence: NotRequired[str]


# The keys of `Record` in the data set content hash, the columns of index.json and the TFDS features.
RECORD_KEYS: KeyTable = {
    "path": "path",
    "live": "live",
    "split": "split",
    "subject": "subject",
    "finger": "finger",
    "session": "session",
    "clip": "clip",
    "sensor": "sensor",
    "attack_type": "attack_type",
    "digest": "digest",
}

# The keys of `RecordIndex` in index.json.
INDEX_KEYS: KeyTable = {
    "stamp": "source_hash",
    "columns": "columns",
    "corrupt": "corrupt_files",
    "notes": "notes",
}

# The keys of `Preprocessing` in the "preprocessing" metadata of detector files and ONNX exports.
PREPROCESSING_KEYS: KeyTable = {
    "size": "size",
    "channels": "channels",
    "crop": "crop",
    "margin": "margin",
    "resize": "resize",
    "max_side": "max_side",
    "min_aspect": "min_aspect",
    "max_aspect": "max_aspect",
    "finder": "finder",
    "cascade": "cascade",
    "needs_colour": "needs_colour",
    "print_limits": "print_limits",
    "face_check": "face_check",
    "corrects_frames": "corrects_frames",
    "capture_limits": "capture_limits",
}

# The keys of `ClipRule` in the "clip_rule" metadata of detector files and ONNX exports.
CLIP_RULE_KEYS: KeyTable = {
    "outlier_fraction": "outlier_fraction",
    "max_logit_gap": "max_logit_gap",
}

# The keys of `ModelSpec` in the "architecture" metadata of detector files and ONNX exports.
MODEL_KEYS: KeyTable = {
    "network": "network",
    "options": "options",
    "embedding": "embedding",
    "mirror_average": "mirror_average",
}

# The ONNX output tensor names, in the field order of `Outputs`.
OUTPUT_TENSOR_KEYS: KeyTable = {
    "values": "values",
    "features": "features",
}

# The keys of `Prediction` in the CSV output of `predict` and the server's JSON response.
PREDICTION_KEYS: KeyTable = {
    "path": "path",
    "score": "score",
    "verdict": "verdict",
    "reason": "reason",
    "x": "x",
    "y": "y",
    "width": "width",
    "height": "height",
    "faces": "faces",
    "frames": "frames",
    "reason_code": "reason_code",
}


def serialize_attributes(instance: object, keys: KeyTable) -> dict[str, Any]:
    """Return the attributes of `instance` by stored key."""
    return {key: getattr(instance, attribute) for key, attribute in keys.items()}


def deserialize_attributes(content: Mapping[str, Any], keys: KeyTable) -> dict[str, Any]:
    """Return stored values by attribute name, as constructor arguments.

    Raises:
        KeyError: `content` has a key that is not in `keys`.
    """
    return {keys[key]: value for key, value in content.items()}
