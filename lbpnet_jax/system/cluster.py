"""Reads a process's role in a multi-host job from the environment variables of Slurm and Cloud TPU."""

import re
from collections.abc import Mapping


def is_multitask_slurm_step(environment: Mapping[str, str]) -> bool:
    return int(environment.get("SLURM_STEP_NUM_TASKS", 1)) > 1


def get_local_gpu_ids(environment: Mapping[str, str]) -> list[int] | None:
    """Return the indices of the visible GPUs that belong to this Slurm task, or None for JAX's default.

    JAX's default is the GPU with index SLURM_LOCALID. That fails for a task that Slurm has bound to GPUs,
    which sees only those, indexed from 0.
    """
    if "JAX_LOCAL_DEVICE_IDS" in environment or not environment.get("CUDA_VISIBLE_DEVICES"):
        return None
    visible_count = len(environment["CUDA_VISIBLE_DEVICES"].split(","))
    task_count = _count_node_tasks(environment)
    node_gpu_count = int(environment.get("SLURM_GPUS_ON_NODE", 0))
    # Only sbatch and salloc set SLURM_GPUS_PER_TASK. Its format is [TYPE:]COUNT.
    requested_count = int(environment.get("SLURM_GPUS_PER_TASK", "0").rpartition(":")[2])
    if visible_count < max(task_count, node_gpu_count) or visible_count == requested_count:
        return list(range(visible_count))
    gpus_per_task = visible_count // task_count
    first_index = int(environment["SLURM_LOCALID"]) * gpus_per_task
    return list(range(first_index, first_index + gpus_per_task))


def is_possible_tpu_pod(environment: Mapping[str, str], has_libtpu: bool) -> bool:
    """Return whether JAX should look for other TPU workers. Call this after importing JAX."""
    workers = environment.get("TPU_PROCESS_ADDRESSES") or environment.get("TPU_WORKER_HOSTNAMES")
    if workers:  # Kaggle lists a single worker, which has no coordinator to connect to.
        return "," in workers.strip(",") or int(environment.get("MEGASCALE_NUM_SLICES") or 1) > 1
    # JAX reads the worker list from the VM's metadata, and sets TPU_SKIP_MDS_QUERY on a host without a TPU.
    return has_libtpu and "TPU_SKIP_MDS_QUERY" not in environment


def _count_node_tasks(environment: Mapping[str, str]) -> int:
    """Decode SLURM_STEP_TASKS_PER_NODE, where "4(x2),3" means 4, 4 and 3 tasks."""
    groups = re.findall(r"(\d+)(?:\(x(\d+)\))?", environment.get("SLURM_STEP_TASKS_PER_NODE", ""))
    task_counts = [int(count) for count, repeats in groups for _ in range(int(repeats or 1))]
    if not task_counts:
        return int(environment["SLURM_STEP_NUM_TASKS"])
    return task_counts[int(environment.get("SLURM_NODEID", 0))]
