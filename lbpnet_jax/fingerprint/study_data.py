"""The data of the fingerprint studies: the paper's LivDet sensors, or any other sources."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from lbpnet_jax.data.datasets.registry import load_dataset, open_labeled_dataset
from lbpnet_jax.data.readers.reader_options import ReaderOptions
from lbpnet_jax.data.readers.source_names import resolve_named_sources
from lbpnet_jax.data.records import Dataset, get_distinct_values
from lbpnet_jax.data.splits.filters import assign_source_sensors
from lbpnet_jax.errors import UserError
from lbpnet_jax.evaluation.reference_results import MATERIALS, REFERENCE_RESULTS, SENSORS

USER_DATA_NAME = "folder"


class StudyData(NamedTuple):
    """The data set of a study, and the values that its grid ranges over.

    Attributes:
        name: The `data.name` of every run.
        sensors: The names of its sensors. In a data set of several sources, a source's name is the default.
        materials: The materials of its test spoofs or, without a test split, of all its spoofs.
    """

    name: str
    sensors: Sequence[str]
    materials: Sequence[str]

    @property
    def has_paper_sensors(self) -> bool:
        """Whether the sensors are the four of the paper's Table IV."""
        return set(self.sensors) == set(SENSORS)

    @property
    def changes(self) -> dict[str, Any]:
        """The `Run.changes` that select this data. As in the paper, every image is scored."""
        if self.name != USER_DATA_NAME:
            return {"data.name": self.name}
        return {"data.name": self.name, "data.content_checks": False}

    def select_material(self, material: str) -> str:
        """Resolve "auto" to gelatin on the sensors of Table IV, and to "" (all materials) on others."""
        if material != "auto":
            return material
        return "gelatin" if self.has_paper_sensors else ""

    def require_several_sensors(self) -> None:
        """Raise `UserError` unless the data has at least two sensors."""
        if len(self.sensors) < 2:
            raise UserError(
                f"This study needs at least 2 sensors, and the data has {max(len(self.sensors), 1)}. Add a "
                "sensor column to the manifest, or pass one source per sensor: --config.data.source=A,B,C."
            )


def resolve_study_data(study: ConfigDict, paper_sensors: Sequence[str]) -> StudyData:
    """Identify the data that `study.data` names.

    Args:
        study: The study's config. An empty `data.name` selects `paper_sensors`, unless `data.source` is a
            manifest, a labeled directory or several sources.
        paper_sensors: The LivDet configs that the paper uses for this experiment.

    Raises:
        UserError: If `data.name` or `data.source` is invalid.
    """
    data = study.data
    source = os.fspath(data.source)
    options = ReaderOptions(data.layout, data.live_label)
    paper_name = ",".join(f"livdet/{sensor}" for sensor in paper_sensors)
    name = data.name or (USER_DATA_NAME if _is_user_source(source, options) else paper_name)
    if name == paper_name:
        return StudyData(name, tuple(paper_sensors), MATERIALS)
    if name == USER_DATA_NAME and source:
        return _describe_dataset(name, open_labeled_dataset(source, options))
    dataset = load_dataset(name, source, skip_corrupt=data.skip_corrupt, reader_options=options)
    return _describe_dataset(name, dataset)


def find_reference_key(net: str, setting: str) -> str:
    """Return the `published` key of a network's setting, or "" if the paper has no such result."""
    key = f"{net}/{setting}"
    return key if key in REFERENCE_RESULTS else ""


def _is_user_source(source: str, options: ReaderOptions) -> bool:
    if not source:
        return False
    paths = list(resolve_named_sources(source).values())
    if len(paths) > 1:
        return True
    try:
        return not open_labeled_dataset(source, options).is_benchmark
    except UserError:
        # The LivDet builder reads a single sensor, so the builder accepts archives in which the generic
        # reader rejects another sensor's files.
        if any("livdet" in path.name.lower() for path in (paths[0], *paths[0].glob("*"))):
            return False
        raise


def _describe_dataset(name: str, dataset: Dataset) -> StudyData:
    records = assign_source_sensors(dataset).records
    test_records = [record for record in records if record.split == "test"] or records
    sensors = sorted(get_distinct_values(records, "sensor"))
    materials = sorted(get_distinct_values(test_records, "attack_type"))
    return StudyData(name, sensors, materials)
