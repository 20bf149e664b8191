"""The `study` command."""

import functools
from pathlib import Path

from ml_collections import ConfigDict

from lbpnet_jax import runtime
from lbpnet_jax.baselines.experiment import BASELINES, fit_baseline
from lbpnet_jax.experiments.study_runner import run_study_shard
from lbpnet_jax.system import gcs
from lbpnet_jax.workflows.train import train


def run_study(study: ConfigDict, workdir: str | Path, shard: tuple[int, int] | None = (0, 1)) -> str:
    """Run or resume a grid of experiments and seeds, and tabulate the trials that have finished.

    Args:
        study: A config that extends `base_study`.
        workdir: The study's directory, local or `gs://`.
        shard: (I, N) runs every Nth trial from index I. With None, the Slurm array task sets both values.

    Returns:
        The table of all shards, as Markdown.

    Raises:
        UserError: If the study is invalid, or every trial of this shard fails.
    """
    runtime.configure_jax_if_uninitialized()
    baselines = {name: functools.partial(fit_baseline, name) for name in BASELINES}
    return run_study_shard(study, gcs.resolve_path(workdir), shard, train, baselines)
