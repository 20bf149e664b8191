import time

from lbpnet_jax.training.checkpoints import list_checkpoint_steps

LONG_RUN_OVERRIDES = {"train.steps": 40, "train.checkpoint_seconds": 0}


def wait_for_checkpoint(workdir, process):
    while not list_checkpoint_steps(workdir / "checkpoints"):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
