"""The data that the fingerprint studies select, and the grids that follow from it."""

import pytest

from lbpnet_jax.config import apply_overrides, load_config
from lbpnet_jax.data.datasets.registry import open_labeled_dataset
from lbpnet_jax.data.splits.protocols import split_dataset
from lbpnet_jax.errors import UserError
from lbpnet_jax.evaluation.reference_results import FOUR_SENSORS
from lbpnet_jax.experiments.study_plan import plan_trials
from lbpnet_jax.experiments.study_validation import create_rows

pytestmark = pytest.mark.unit


def write_source(directory, sensors=("",), materials=("glue", "latex")):
    """Write a manifest of eight subjects, with empty image files."""
    directory.mkdir()
    lines = ["path,label,subject,attack_type,sensor"]
    for sensor in sensors:
        for subject in range(8):
            for label, material in (("live", ""), *(("spoof", material) for material in materials)):
                path = directory / f"{sensor}{subject}{label}{material}.png"
                path.touch()
                lines.append(f"{path.name},{label},{subject},{material},{sensor}")
    (directory / "manifest.csv").write_text("\n".join(lines))
    return directory / "manifest.csv"


def plan_configs(name, source, tmp_path):
    """Return each trial's config by run name, for one seed."""
    study = apply_overrides(load_config(name), {"data.source": str(source), "seeds": (0,)})
    if "nets" in study:
        study.nets = ("googlenet",)
    return {trial.run.name: trial.config for trial in plan_trials(study, create_rows(study), tmp_path, {})}


def split_source(config):
    return split_dataset(open_labeled_dataset(config.data.source), **config.protocol.to_dict())


def get_sensors(records):
    return {record.sensor for record in records}


@pytest.fixture(params=["sources", "sensor_column"])
def two_sensors(request, tmp_path):
    if request.param == "sensor_column":
        return write_source(tmp_path / "both", sensors=("a", "b"))
    return f"{write_source(tmp_path / 'a')},{write_source(tmp_path / 'b').parent}"


def test_one_model_is_trained_per_sensor(two_sensors, tmp_path):
    configs = plan_configs("fingerprint_sensors", two_sensors, tmp_path)
    actual = {name: get_sensors(split_source(config).records) for name, config in configs.items()}
    assert actual == {"googlenet_on_a": {"a"}, "googlenet_on_b": {"b"}}


def test_leave_sensor_out_covers_every_sensor(two_sensors, tmp_path):
    all_splits = map(split_source, plan_configs("leave_sensor_out", two_sensors, tmp_path).values())
    actual = [(get_sensors(splits.train), get_sensors(splits.test)) for splits in all_splits]
    assert actual == [({"b"}, {"a"}), ({"a"}, {"b"})]


def test_multi_sensor_model_trains_and_tests_on_every_sensor(two_sensors, tmp_path):
    splits = split_source(plan_configs("fingerprint_table4", two_sensors, tmp_path)["googlenet_2_sensors"])
    assert get_sensors(splits.train) == get_sensors(splits.test) == {"a", "b"}


def test_material_runs_share_one_test_split(two_sensors, tmp_path):
    configs = plan_configs("fingerprint_table2", two_sensors, tmp_path)
    test_splits = {name: tuple(split_source(config).test) for name, config in configs.items()}
    assert list(test_splits) == ["googlenet", "googlenet_without_glue", "googlenet_without_latex"]
    assert len(set(test_splits.values())) == 1


def test_content_checks_are_disabled_on_user_data(tmp_path):
    configs = plan_configs("fingerprint_table3", write_source(tmp_path / "a"), tmp_path)
    assert {(config.data.name, config.data.content_checks) for config in configs.values()} == {
        ("folder", False)
    }


def test_livdet_layout_selects_the_paper_protocol(tmp_path):
    for name in ("Live/031.1TrrLidxBmk.png", "Spoof/Gelatine/031.1TrrGelLidxBmk.png"):
        path = tmp_path / "LivDet2013/Training/BiometrikaTrain" / name
        path.parent.mkdir(parents=True)
        path.touch()
    configs = plan_configs("leave_sensor_out", tmp_path / "LivDet2013", tmp_path)
    assert {(config.data.name, config.protocol.material) for config in configs.values()} == {
        (FOUR_SENSORS, "gelatin")
    }


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("fingerprint_table2", "2 materials"),
        ("fingerprint_table4", "2 sensors"),
        ("leave_sensor_out", "2 sensors"),
    ],
)
def test_study_rejects_data_with_one_material_or_sensor(tmp_path, name, message):
    with pytest.raises(UserError, match=message):
        plan_configs(name, write_source(tmp_path / "a", materials=("latex",)), tmp_path)
