import pytest

from lbpnet_jax.errors import UserError
from lbpnet_jax.experiments.job_array import resolve_shard

pytestmark = pytest.mark.unit


def resolve_shards(workdir, task_ids, step=1):
    """Return the shard of each task of a submission."""
    array = {"MIN": task_ids[0], "MAX": task_ids[-1], "STEP": step, "COUNT": len(task_ids)}
    environment = {f"SLURM_ARRAY_TASK_{name}": str(value) for name, value in array.items()}
    return [
        resolve_shard(environment | {"SLURM_ARRAY_TASK_ID": str(task_id)}, workdir) for task_id in task_ids
    ]


def test_job_outside_an_array_has_one_shard(tmp_path):
    assert resolve_shard({}, tmp_path) == (0, 1)


@pytest.mark.parametrize("task_ids", [[3], [0, 1, 5]])
def test_subset_of_an_unknown_array_is_rejected(tmp_path, task_ids):
    with pytest.raises(UserError, match="--shard"):
        resolve_shards(tmp_path, task_ids)


def test_single_task_is_rejected_in_a_study_started_without_an_array(tmp_path):
    (tmp_path / "runs").mkdir()
    with pytest.raises(UserError, match="--shard"):
        resolve_shards(tmp_path, [1])


def test_strided_array_maps_to_consecutive_shards(tmp_path):
    assert resolve_shards(tmp_path, [1, 3, 5], step=2) == [(0, 3), (1, 3), (2, 3)]
    assert resolve_shards(tmp_path, [3]) == [(1, 3)]


def test_larger_array_replaces_the_stored_array(tmp_path):
    resolve_shards(tmp_path, [1, 3, 5], step=2)
    assert resolve_shards(tmp_path, range(8)) == [(index, 8) for index in range(8)]


@pytest.mark.parametrize("task_ids", [[3], [0, 1, 6], [4, 5]])
def test_resubmitted_subset_preserves_its_shards(tmp_path, task_ids):
    resolve_shards(tmp_path, range(8))
    assert resolve_shards(tmp_path, task_ids) == [(index, 8) for index in task_ids]
