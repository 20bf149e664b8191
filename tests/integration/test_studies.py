"""A study's trials, shards and table."""

from unittest import mock

import numpy as np
import pytest

from lbpnet_jax.config import SHIPPED_CONFIGS_DIRECTORY, apply_overrides, load_config
from lbpnet_jax.errors import Interrupted, UserError
from lbpnet_jax.evaluation.reference_results import REFERENCE_RESULTS
from lbpnet_jax.evaluation.summary import summarize_scores
from lbpnet_jax.experiments.study_plan import create_run_config
from lbpnet_jax.reporting.plots import save_figure
from lbpnet_jax.training.recipe import create_recipe
from lbpnet_jax.workflows.grid import Row, Run, base_study
from lbpnet_jax.workflows.study import run_study
from tests.helpers.public_datasets import write_ocim_sources
from tests.helpers.score_sets import simulate_population
from tests.helpers.small_runs import read_csv_rows
from tests.helpers.studies import SPECIAL_CHARACTER_LABEL, create_two_run_study, install_fake_train

pytestmark = pytest.mark.integration


@pytest.fixture
def fake_train(monkeypatch):
    return install_fake_train(monkeypatch)


@pytest.fixture
def study():
    return create_two_run_study()


@pytest.fixture(scope="module")
@mock.patch("lbpnet_jax.reporting.plots.save_figure", save_figure)  # Overrides the stub in conftest.py.
def finished_study(tmp_path_factory):
    """The directory of the two-run study, with its figures."""
    workdir = tmp_path_factory.mktemp("study")
    with pytest.MonkeyPatch.context() as monkeypatch:
        install_fake_train(monkeypatch)
        run_study(create_two_run_study(), workdir)
    return workdir


@pytest.fixture(scope="module")
def seed_summaries():
    return [summarize_scores(simulate_population(subjects=4, seed=seed), 0.5) for seed in range(3)]


def read_table(workdir):
    return read_csv_rows(workdir / "table.csv")


def test_table_has_statistics_over_seeds(finished_study, seed_summaries):
    row = read_table(finished_study)[0]
    eers = [summary.test.eer for summary in seed_summaries]
    actual = [float(row[f"eer_{statistic}"]) for statistic in ("mean", "sd", "median")]
    assert actual == pytest.approx([np.mean(eers), np.std(eers, ddof=1), np.median(eers)])


def test_row_part_filters_metrics_by_attack_type(finished_study, seed_summaries):
    fars = [summary.by_attack_type["latex"].far for summary in seed_summaries]
    assert float(read_table(finished_study)[1]["far_mean"]) == pytest.approx(np.mean(fars))


def test_table_includes_reference_results(finished_study):
    full_row, latex_row, _, quoted_row = read_table(finished_study)
    assert float(full_row["eer_published"]) == pytest.approx(0.021)
    assert latex_row["eer_published"] == ""
    assert (quoted_row["eer_mean"], quoted_row["eer_published"]) == ("", "0.019")


def test_study_outputs_warn_of_synthetic_data(finished_study):
    markdown = (finished_study / "table.md").read_text()
    assert "Not the paper's data" in markdown
    assert "Synthetic data" in markdown
    assert "SYNTHETIC" in (finished_study / "roc.svg").read_text()


def test_label_is_escaped_in_every_format(finished_study):
    assert read_table(finished_study)[2]["label"] == f"'{SPECIAL_CHARACTER_LABEL}"
    assert r"=b\|\_50% \<i>" in (finished_study / "table.md").read_text()
    assert r"=b\textbar{}\_50\% \textless{}i\textgreater{} &" in (finished_study / "table.tex").read_text()


def test_trial_status_is_failed_until_retry_succeeds(study, tmp_path, fake_train):
    fake_train.errors = {("lbpnet", 1): ZeroDivisionError("injected")}
    markdown = run_study(study, tmp_path)
    assert "INCOMPLETE: 2 of 3" in markdown
    assert "a/seed-1 failed: ZeroDivisionError" in markdown
    fake_train.errors = {}
    assert "INCOMPLETE" not in run_study(study, tmp_path)


def test_failure_of_every_trial_is_an_error(study, tmp_path, fake_train):
    fake_train.errors = {(network, 0): UserError("No data.") for network in ("lbpnet", "nlbpnet")}
    with pytest.raises(UserError, match="The first: No data"):
        run_study(apply_overrides(study, {"seeds": (0,)}), tmp_path)


@pytest.mark.parametrize("exception_class", [Interrupted, KeyboardInterrupt])
def test_termination_signal_stops_the_study(study, tmp_path, fake_train, exception_class):
    fake_train.errors = {("lbpnet", 1): exception_class()}
    with pytest.raises(exception_class):
        run_study(study, tmp_path)
    assert len(fake_train.calls) == 2


def test_shards_partition_the_trials(study, tmp_path, fake_train):
    tables = [run_study(study, tmp_path / "sharded", shard=(shard, 4)) for shard in (3, 0, 2, 1)]
    assert len(fake_train.calls) == len(set(fake_train.calls)) == 6
    assert "missing" in tables[0]
    assert tables[-1] == run_study(study, tmp_path / "unsharded")


def test_table_excludes_trials_with_mismatched_config(study, tmp_path, fake_train):
    run_study(study, tmp_path)
    run_study(apply_overrides(study, {"train.steps": 3}), tmp_path, shard=(0, 6))
    assert [row["seeds_done"] for row in read_table(tmp_path)] == ["1", "1", "0", "0"]


def test_mean_row_is_empty_while_trials_are_missing(study, tmp_path, fake_train):
    study.mean_row = True
    run_study(study, tmp_path, shard=(0, 2))
    assert read_table(tmp_path)[-1]["far_mean"] == ""


def test_mean_row_averages_the_result_rows(study, tmp_path, fake_train):
    study.mean_row = True
    run_study(study, tmp_path)
    *rows, _, mean_row = read_table(tmp_path)
    assert float(mean_row["far_mean"]) == pytest.approx(np.mean([float(row["far_mean"]) for row in rows]))


@pytest.mark.parametrize(
    ("changes", "expected"),
    [({}, (7, "imagenet")), ({"train.steps": 2, "model.weights": "random"}, (2, "random"))],
)
def test_shared_fields_override_a_run_only_when_set(study, changes, expected):
    config = create_run_config(apply_overrides(study, changes), Run("b", "googlenet", {"train.steps": 7}))
    assert (config.train.steps, config.model.weights) == expected


@pytest.mark.parametrize(
    ("invalid_study", "options", "message"),
    [
        (apply_overrides(create_two_run_study(), {"seeds": (1, 1)}), {}, "different numbers"),
        (apply_overrides(create_two_run_study(), {"columns": ("err",)}), {}, "column"),
        (create_two_run_study(), {"shard": (2, 2)}, "from 0"),
        (load_config("lbpnet"), {}, "one experiment"),
        (base_study("", lambda _: [Row("", Run("a", name)) for name in ("lbpnet", "demo")]), {}, "share"),
    ],
)
def test_invalid_study_is_rejected_before_training(tmp_path, fake_train, invalid_study, options, message):
    with pytest.raises(UserError, match=message):
        run_study(invalid_study, tmp_path, **options)
    assert not fake_train.calls


def test_shipped_studies_cover_every_reference_result(tmp_path):
    reference_keys = set()
    configs = {}
    for path in (SHIPPED_CONFIGS_DIRECTORY / "studies").glob("*.py"):
        study = load_config(path)
        if path.stem == "face_cross":  # The cross-dataset study requires two source directories.
            study.data.source = f"{SHIPPED_CONFIGS_DIRECTORY},{SHIPPED_CONFIGS_DIRECTORY}/studies"
        if path.stem == "ocim":
            study.data.source = write_ocim_sources(tmp_path)
        for row in study.rows(study):
            reference_keys.add(row.published)
            if row.run:
                config = create_run_config(study, row.run)
                configs[str(config.model)] = config
                reference_keys.add("/".join([config.published, *(row.part or ())[1:]]))
    assert reference_keys - {""} == set(REFERENCE_RESULTS)
    for config in configs.values():
        create_recipe(config)


@pytest.fixture(scope="module")
def baseline_study(captures):
    """n-LBPnet and three SVM baselines, on generated textures."""
    changes = {"data.name": "folder", "data.source": str(captures), "seeds": (0,)}
    changes |= {"train.steps": 2, "train.batch_size": 8}
    study = apply_overrides(load_config("face_table1"), changes)
    rows = list(study.rows(study))[1:5]
    study.rows = lambda study: rows
    return study


@pytest.fixture(scope="module")
def baseline_workdir(baseline_study, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("baselines")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("lbpnet_jax.reporting.plots.save_figure", lambda *args, **kwargs: b"<svg/>")
        assert "INCOMPLETE" not in run_study(baseline_study, workdir)
    return workdir


def test_baselines_separate_the_classes(baseline_workdir):
    for row in read_table(baseline_workdir)[1:]:
        assert float(row["auc_mean"]) > 0.8
        assert float(row["mirrored.eer_mean"]) < 0.3


def test_repeated_study_reuses_its_results(baseline_study, baseline_workdir):
    markdown = (baseline_workdir / "table.md").read_text()
    modification_times = {path: path.stat().st_mtime_ns for path in baseline_workdir.rglob("scores-eval.csv")}
    assert len(modification_times) == 4
    assert run_study(baseline_study, baseline_workdir) == markdown
    assert {path: path.stat().st_mtime_ns for path in modification_times} == modification_times
