"""The `train` command."""

import contextlib
import logging
import os
import sys
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from lbpnet_jax import distributed, runtime
from lbpnet_jax.config import get_identifying_fields, load_config
from lbpnet_jax.errors import UserError
from lbpnet_jax.evaluation.metrics_json import serialize_report
from lbpnet_jax.experiments import experiment_data, run_directory
from lbpnet_jax.experiments.training_run import run_training
from lbpnet_jax.system import allocator, gcs
from lbpnet_jax.training.checkpoints import list_checkpoint_steps
from lbpnet_jax.training.recipe import create_recipe

_logger = logging.getLogger(__name__)


@allocator.trim_heap_in_background()
def train(config: ConfigDict | str | os.PathLike[str], workdir: str | os.PathLike[str]) -> dict[str, Any]:
    """Run or resume an experiment: prepare the data, train, select the threshold, test and report.

    Args:
        config: A config, the path of a config file, or the name of a shipped config.
        workdir: The run directory, local or `gs://`. If it holds this run, the run resumes from its last
            checkpoint or, if finished, returns its stored metrics.

    Returns:
        The content of the run's metrics.json.

    Raises:
        UserError: If the config or the data is invalid, if training diverges, or if `workdir` holds another
            run or is locked by another job.
    """
    runtime.configure_jax_if_uninitialized()
    recipe = create_recipe(config if isinstance(config, ConfigDict) else load_config(os.fspath(config)))
    directory = gcs.resolve_path(workdir)
    with distributed.translate_host_failures(), contextlib.ExitStack() as stack:
        if not distributed.is_equal_across_hosts(get_identifying_fields(recipe.config.to_dict())):
            raise UserError("The hosts have different configs. Give each the same file and flags.")
        # Hosts may have separate disks and change process index after a restart, so elect the host with the
        # latest checkpoint.
        if distributed.is_multihost():
            distributed.elect_leader(_compute_leader_priority(directory))
        distributed.run_on_leader(
            lambda: stack.enter_context(run_directory.lock_workdir(directory, run_directory.RUN_FILES))
        )
        distributed.run_on_leader(run_directory.require_same_config, directory, recipe.config)

        uses_dataset_readers = distributed.broadcast_from_leader(
            run_directory.uses_dataset_readers, directory
        )
        dataset = distributed.run_leader_first(
            experiment_data.load_experiment_data, recipe.config, uses_dataset_readers
        )
        content_hash = dataset.compute_content_hash()
        if not distributed.is_equal_across_hosts(content_hash):
            raise UserError("The hosts see different data. Give each the same data.source.")
        distributed.run_on_leader(run_directory.require_same_data, directory, content_hash)

        stored_metrics = distributed.broadcast_from_leader(run_directory.read_finished_metrics, directory)
        if stored_metrics:
            _logger.info("The run in %s is already finished.", directory)
            return stored_metrics
        return serialize_report(run_training(recipe, dataset, content_hash, directory))


def _compute_leader_priority(workdir: Path) -> int:
    """Rank `workdir` for leader election: a finished run is highest, then the latest checkpoint step."""
    if run_directory.read_finished_metrics(workdir):
        return sys.maxsize
    last_step = max(list_checkpoint_steps(workdir / "checkpoints"), default=0)
    return last_step + (workdir / "config.json").exists()
