"""Maps a task of a Slurm job array to a shard of a study.

Slurm's variables describe only the current submission, in which --array=3 has one task. So the study's
directory stores the full array's indices, and a resubmitted subset runs the same shards as before.
"""

import json
from collections.abc import Mapping
from pathlib import Path

from lbpnet_jax.errors import UserError
from lbpnet_jax.system import atomic, gcs

FILE_NAME = ".array.json"


def resolve_shard(environment: Mapping[str, str], workdir: Path) -> tuple[int, int]:
    """Return this task's shard index and the shard count, which are 0 and 1 outside an array.

    Args:
        environment: The process's environment variables.
        workdir: The study's directory.

    Raises:
        UserError: If the indices are neither evenly spaced nor a subset of the stored array.
    """
    if "SLURM_ARRAY_TASK_ID" not in environment:
        return 0, 1
    task_id = int(environment["SLURM_ARRAY_TASK_ID"])
    first_id = int(environment.get("SLURM_ARRAY_TASK_MIN", 0))
    step = int(environment.get("SLURM_ARRAY_TASK_STEP", 1))
    task_count = int(environment.get("SLURM_ARRAY_TASK_COUNT", 1))
    submitted_ids = range(first_id, first_id + step * task_count, step)
    last_id = int(environment.get("SLURM_ARRAY_TASK_MAX", submitted_ids[-1]))

    path = workdir / FILE_NAME
    stored_ids = range(*json.loads(path.read_bytes())) if path.exists() else range(0)
    has_stored_bounds = all(index in stored_ids for index in (first_id, task_id, last_id))
    if has_stored_bounds and (task_count == 1 or step % stored_ids.step == 0):
        return stored_ids.index(task_id), len(stored_ids)
    is_possible_subset = task_count == 1 and (task_id > 1 or (workdir / "runs").exists())
    if last_id != submitted_ids[-1] or task_id not in submitted_ids or is_possible_subset:
        raise UserError(
            "The Slurm array's indices are neither a full, evenly spaced array nor a subset of one that ran "
            f"in {workdir}. Submit one such as --array=0-7, or give each task a --shard=I/N."
        )
    gcs.create_directory(workdir)
    atomic.write_atomic(path, json.dumps([submitted_ids.start, submitted_ids.stop, step]))
    return submitted_ids.index(task_id), task_count
