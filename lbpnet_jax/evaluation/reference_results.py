"""Reference results from the two papers, which reports display next to the measured metrics."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from lbpnet_jax.evaluation.results import DataDescription

FACE_PAPER = "de Souza et al. (2017)"
FINGERPRINT_PAPER = "Marasco, Wild and Cukic (2016)"
MATERIALS = ("ecoflex", "gelatin", "latex", "modasil", "woodglue")
# The fingerprint paper's three-sensor setting, "3 S", uses the first three entries of `SENSORS`.
SENSORS = ("2013_biometrika", "2013_italdata", "2011_sagem", "2011_digital")
FOUR_SENSORS = ",".join(f"livdet/{sensor}" for sensor in SENSORS)


class ReferenceResult(NamedTuple):
    """One row of a paper's results table.

    Attributes:
        source: The citation of the table.
        rates: The reported rates, by name.
        data_name: The experiment's `data.name`.
        protocol: The experiment's `protocol.name`.
        material: The experiment's `protocol.material`.
        sensor: The experiment's `protocol.sensor`.
    """

    source: str
    rates: Mapping[str, float]
    data_name: str
    protocol: str = "official"
    material: str = ""
    sensor: str = ""

    def describe_mismatch(self, data: DataDescription) -> str:
        """Return how `data` differs from the paper's data set or protocol, or "" if it matches."""
        if set(data.name.split(",")) != set(self.data_name.split(",")):
            return f"Not the paper's data: its results are for {self.data_name.replace(',', ', ')}."
        protocol = data.protocol or {}
        actual = [protocol.get(field, "").lower() for field in ("name", "material", "sensor")]
        expected = [self.protocol, self.material, self.sensor]
        if actual != expected or protocol.get("validation") or protocol.get("folds"):
            protocol_name = " ".join(filter(None, expected))
            return f"Not the paper's protocol, which is {protocol_name} with no validation set."
        return ""


# Maps a method to its EER, AUC, accuracy, HTER, FAR and FRR. The face paper cites every row except "lbpnet"
# and "nlbpnet" from other papers.
_FACE_TABLE_I = {
    "lbpnet": (0.021, 0.993, 0.976, 0.022, 0.028, 0.016),
    "nlbpnet": (0.018, 0.996, 0.982, 0.017, 0.019, 0.015),
    "lbp_svm": (0.029, None, None, 0.132, None, None),
    "lpq_svm": (0.046, None, None, None, None, None),
    "gabor_svm": (0.095, None, None, None, None, None),
    "mlbp_svm": (None, 0.990, 0.980, 0.025, 0.006, 0.044),
    "dltp": (None, 0.952, 0.945, 0.035, 0.032, 0.038),
    "mlpq_mbsif": (0.018, None, None, None, None, None),
    "cdd": (0.019, 0.998, 0.977, None, None, None),
    "nuaa_best": (None, 0.950, 0.920, None, None, None),
    "lld": (0.082, 0.966, None, None, None, None),
}

# Maps (held-out material, test material) to (AUC, APCER %, NPCER %) for Siamese, CaffeNet and GoogLeNet.
_FINGERPRINT_TABLE_II = {
    ("", ""): ((0.971, 6.1, 7.8), (0.991, 4.2, 2.9), (0.992, 4.3, 2.5)),
    ("", "ecoflex"): ((0.997, 4.9, 7.8), (0.998, 0.5, 2.9), (0.999, 0, 2.5)),
    ("", "gelatin"): ((0.905, 19.9, 7.8), (0.978, 9, 2.9), (0.981, 10, 2.5)),
    ("", "latex"): ((0.986, 2.1, 7.8), (0.994, 3.5, 3), (0.992, 4.5, 2.5)),
    ("", "modasil"): ((0.991, 1.9, 7.8), (0.995, 2.5, 3), (0.991, 3, 2.5)),
    ("", "woodglue"): ((0.976, 7.8, 5.9), (0.991, 4.5, 2.9), (0.996, 4, 2.5)),
    ("ecoflex", ""): ((0.982, 6.1, 4.3), (0.999, 1.1, 2.1), (0.993, 3.2, 4.4)),
    ("ecoflex", "ecoflex"): ((0.996, 2.5, 4.3), (0.999, 0, 2.1), (0.999, 0, 4.4)),
    ("gelatin", ""): ((0.986, 4.7, 4.7), (0.998, 4.6, 0.4), (0.991, 7, 7.5)),
    ("gelatin", "gelatin"): ((0.947, 18.3, 5), (0.993, 18, 0.4), (0.948, 21, 2.2)),
    ("latex", ""): ((0.938, 17.7, 7.5), (0.997, 1.3, 1.3), (0.995, 5.5, 1.5)),
    ("latex", "latex"): ((0.972, 11.5, 7.5), (0.997, 2, 3.5), (0.994, 8, 1.6)),
    ("modasil", ""): ((0.979, 3.9, 2.8), (0.999, 0, 4.7), (0.993, 4.8, 2.6)),
    ("modasil", "modasil"): ((0.999, 0, 2.8), (0.999, 0, 4.7), (0.993, 3.5, 2.7)),
    ("woodglue", ""): ((0.960, 10, 4.5), (0.997, 1.3, 1.3), (0.995, 3.4, 3.5)),
    ("woodglue", "woodglue"): ((0.941, 14.2, 4.5), (0.997, 1, 2.2), (0.998, 1.5, 3.5)),
}

_FINGERPRINT_TABLE_III = (0.530, 0.947, 0.958, 0.970)  # The AUC of each Siamese hyperparameter setting.

# Maps (training sensor count, test sensor) to (AUC, APCER %, NPCER %) for CaffeNet and GoogLeNet.
_FINGERPRINT_TABLE_IV = {
    (3, ""): ((0.814, 41, 8.5), (0.953, 18, 7.3)),
    (4, ""): ((0.809, 55.9, 3.9), (0.911, 25.8, 11)),
    (3, "2013_biometrika"): ((0.718, 94.5, 5), (0.996, 2.5, 3.5)),
    (4, "2013_biometrika"): ((0.610, 96.5, 5.5), (0.991, 2, 13.5)),
    (4, "2013_italdata"): ((0.972, 4.5, 9.5), (0.932, 8, 30.5)),
    (4, "2011_sagem"): ((0.910, 54.5, 1.0), (0.922, 41, 0.5)),
    (4, "2011_digital"): ((0.961, 46.5, 0.5), (0.932, 51.5, 0.5)),
}


def _convert_livdet_rates(auc: float, apcer: float, npcer: float) -> dict[str, float]:
    """Convert a table row to fractions. The paper's APCER pools the materials, so it equals FAR."""
    percentages = {"hter": (apcer + npcer) / 2, "far": apcer, "frr": npcer}
    return {"auc": auc} | {name: round(value / 100, 6) for name, value in percentages.items()}


def _join_key_parts(*parts: str) -> str:
    return "/".join(filter(None, parts))


def _generate_reference_results() -> Iterator[tuple[str, ReferenceResult]]:
    for method, values in _FACE_TABLE_I.items():
        columns = zip(("eer", "auc", "accuracy", "hter", "far", "frr"), values, strict=True)
        rates = {name: value for name, value in columns if value is not None}
        yield method, ReferenceResult(f"{FACE_PAPER}, Table I", rates, "nuaa/normalized")

    source = f"{FINGERPRINT_PAPER}, Table II, with HTER as the mean of its two rates"
    for (held_out_material, test_material), table_ii_rows in _FINGERPRINT_TABLE_II.items():
        protocol = "leave_material_out" if held_out_material else "official"
        setting = f"without_{held_out_material}" if held_out_material else ""
        for network, row in zip(("siamese", "caffenet", "googlenet"), table_ii_rows, strict=True):
            rates = _convert_livdet_rates(*row)
            result = ReferenceResult(source, rates, "livdet/2013_biometrika", protocol, held_out_material)
            yield _join_key_parts(network, setting, test_material), result

    source = f"{FINGERPRINT_PAPER}, Table III"
    for row_number, auc in enumerate(_FINGERPRINT_TABLE_III, start=1):
        yield f"siamese/setting_{row_number}", ReferenceResult(source, {"auc": auc}, "livdet/2009_identix")

    source = f"{FINGERPRINT_PAPER}, Table IV, with HTER as the mean of its two rates"
    for (sensor_count, test_sensor), table_iv_rows in _FINGERPRINT_TABLE_IV.items():
        sensor_filter = ",".join(SENSORS[:3]) if sensor_count == 3 else ""
        for network, row in zip(("caffenet", "googlenet"), table_iv_rows, strict=True):
            rates = _convert_livdet_rates(*row)
            result = ReferenceResult(source, rates, FOUR_SENSORS, "one_material", "gelatin", sensor_filter)
            yield _join_key_parts(network, f"{sensor_count}_sensors", test_sensor), result


# The keys are values of `config.published`, with the suffix "/NAME" for a single material or sensor.
REFERENCE_RESULTS = dict(_generate_reference_results())
