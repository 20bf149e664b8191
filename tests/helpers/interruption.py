"""Stops an in-process training run with SIGTERM."""

import os
import signal

import pytest

import lbpnet_jax
from lbpnet_jax.errors import Interrupted
from lbpnet_jax.ops.platform import CPU
from lbpnet_jax.training import input_pipeline
from lbpnet_jax.training.metric_writer import MetricWriter


def interrupt_at_step(target_step, monkeypatch, config, workdir):
    write_progress = MetricWriter.write_progress

    def send_signal_after_write(self, step, losses):
        write_progress(self, step, losses)
        if step == target_step:
            os.kill(os.getpid(), signal.SIGTERM)

    with monkeypatch.context() as patch, pytest.raises(Interrupted) as error:
        patch.setattr(MetricWriter, "write_progress", send_signal_after_write)
        patch.setattr(input_pipeline, "get_tuning", lambda: CPU)
        lbpnet_jax.train(config, workdir)
    assert error.value.exit_status == 143
