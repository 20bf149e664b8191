"""The OCIM study, on mock trees of its four data sets."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from lbpnet_jax.config import apply_overrides, load_config
from lbpnet_jax.errors import UserError
from lbpnet_jax.workflows.study import run_study
from tests.helpers.public_datasets import encode_noise_clip, write_ocim_sources
from tests.helpers.small_runs import read_csv_rows

pytestmark = pytest.mark.integration

RUN_CONFIG = """
from tests.helpers.small_runs import create_small_config


def get_config():
    return create_small_config("", {"model.network": "tiny", "train.steps": 1})
"""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    root = tmp_path_factory.mktemp("ocim")
    (root / "run.py").write_text(RUN_CONFIG)
    source = write_ocim_sources(root, encode_noise_clip)
    changes = {"data.source": source, "seeds": (0,), "run_config": str(root / "run.py")}
    return apply_overrides(load_config("ocim"), changes)


def test_each_row_uses_its_dataset_as_holdout(study):
    assert [(row.label, row.run.changes["protocol.source"]) for row in study.rows(study)] == [
        ("O&C&I to M", "msu"),
        ("O&M&I to C", "casia"),
        ("O&C&M to I", "idiap"),
        ("I&C&M to O", "oulu"),
    ]


def test_missing_dataset_is_rejected(study):
    incomplete_study = apply_overrides(
        load_config("ocim"), {"data.source": study.data.source.partition(",")[2]}
    )
    with pytest.raises(UserError, match="ocim needs the root directories"):
        list(study.rows(incomplete_study))


def test_table_has_auc_of_mean_frame_scores(study, tmp_path):
    run_study(study, tmp_path, shard=(0, 4))
    rows = read_csv_rows(tmp_path / "runs/to_M/seed-0/scores-eval.csv")
    labels = ["/real/" in row["test_label"] for row in rows]
    scores = [np.mean(list(map(float, row["frame_scores"].split()))) for row in rows]
    actual = float(read_csv_rows(tmp_path / "table.csv")[0]["clips.auc_mean"])
    assert len(rows) == 16
    assert actual == pytest.approx(roc_auc_score(labels, scores), abs=1e-4)
