"""A program that trains once with each method. It takes the flags of `lbpnet train`."""

import sys
from pathlib import Path
from unittest import mock

import lbpnet_jax
from lbpnet_jax import runtime
from lbpnet_jax.cli.arguments import parse_arguments
from lbpnet_jax.models.model import NETWORKS
from lbpnet_jax.training.custom_loss import focal_loss
from tests.helpers import small_runs

VALIDATION_OVERRIDES = {"protocol.validation": 0.25, "train.eval_every": 4, "train.keep_best": "log_loss"}
TRAINING_METHODS = {
    name: overrides | {"train.steps": 6}
    for name, overrides in {
        "lbp": {},
        "dropout": small_runs.DROPOUT_OVERRIDES | VALIDATION_OVERRIDES | {"train.loss": focal_loss},
        "siamese": small_runs.SIAMESE_OVERRIDES,
        "probe": small_runs.PROBE_OVERRIDES,
    }.items()
}


def run_all_training_methods(arguments):
    NETWORKS.update(small_runs.TEST_NETWORKS)
    cluster = runtime.ClusterOptions(arguments.coordinator, arguments.processes, arguments.process_id)
    runtime.initialize_runtime("cpu", cluster)
    with mock.patch("lbpnet_jax.reporting.plots.save_figure", return_value=b"<svg/>"):
        for name, overrides in TRAINING_METHODS.items():
            config = small_runs.create_small_config(arguments.overrides["data.source"], overrides)
            lbpnet_jax.train(config, Path(arguments.workdir, name))


if __name__ == "__main__":
    run_all_training_methods(parse_arguments(sys.argv[1:]))
