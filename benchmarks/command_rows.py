"""The rows start/*, prepare, job/* and predict/*, which time whole processes for n-LBPnet on NUAA."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks import inputs
from benchmarks.context import BenchmarkContext, Row
from benchmarks.processes import Measurements, Program, measure_programs

# Each script imports the modules that the contender requires before its first training step.
_IMPORT_SCRIPTS = {
    "ours": "import jax, lbpnet_jax.workflows.train; jax.devices()",
    "eager": "import torch; torch.optim.SGD([torch.zeros(1)])",
    "caffe": "import caffe",
}


class _Stage(NamedTuple):
    """A timed command whose output files later stages may read."""

    row_name: str
    max_round_count: int
    contenders: Sequence[str]
    create_program: Callable[[BenchmarkContext, str], Program]
    is_cold: bool  # Whether the compilation cache is deleted before each run.
    is_prerequisite: bool = True  # Whether later stages depend on this stage, even if it is unselected.


def measure_startup_time(context: BenchmarkContext) -> Iterator[Row]:
    """Yield the selected start/* rows."""

    def create_import_program(contender: str) -> Program:
        return context.create_python_program(contender, "-c", _IMPORT_SCRIPTS[contender])

    if context.is_selected("start/help"):
        program = context.create_lbpnet_program("--help")
        yield Row("start/help", measure_programs(context.round_count, ["ours"], lambda _: program))
    if context.is_selected("start/imports"):
        yield Row(
            "start/imports", measure_programs(3, _list_eager_contenders(context), create_import_program)
        )


def measure_pipeline_time(context: BenchmarkContext) -> Iterator[Row]:
    """Yield the selected prepare, job/* and predict/* rows, running any earlier stages that they need."""
    trainers = context.training_contenders
    uncompiled = _list_eager_contenders(context)
    stages = [
        _Stage("prepare", 5, uncompiled, _create_prepare_program, is_cold=True),
        _Stage("job/cold", 1, trainers, _create_train_program, is_cold=True),
        _Stage("job/warm", 3, trainers, _create_train_program, is_cold=False, is_prerequisite=False),
        _Stage("predict/cold", 3, uncompiled, _create_predict_program, is_cold=True),
        _Stage("predict/warm", 3, uncompiled, _create_predict_program, is_cold=False),
    ]
    for index, stage in enumerate(stages):
        if context.is_selected(stage.row_name):
            yield Row(stage.row_name, _measure_stage_time(context, stage))
        elif stage.is_prerequisite and any(context.is_selected(later.row_name) for later in stages[index:]):
            _measure_stage_time(context, stage)


def _list_eager_contenders(context: BenchmarkContext) -> list[str]:
    return [contender for contender in context.training_contenders if contender != "compiled"]


def _measure_stage_time(context: BenchmarkContext, stage: _Stage) -> Measurements:
    def create_program(contender: str) -> Program:
        if stage.is_cold:
            shutil.rmtree(context.get_cache_directory(contender), ignore_errors=True)
        return stage.create_program(context, contender)

    return measure_programs(min(stage.max_round_count, context.round_count), stage.contenders, create_program)


def _create_peer_program(context: BenchmarkContext, contender: str, *arguments: str | Path) -> Program:
    settings = context.serialize_settings(contender, "nlbpnet")
    return context.create_python_program(contender, "-m", "benchmarks.peers.commands", settings, *arguments)


def _create_prepare_program(context: BenchmarkContext, contender: str) -> Program:
    shutil.rmtree(context.directory / contender / "data", ignore_errors=True)
    archive = context.nuaa_archive
    if contender == "ours":
        return context.create_lbpnet_program("prepare", "nuaa/normalized", f"--source={archive}")
    return _create_peer_program(context, contender, "prepare", archive, context.directory / "prepared.npz")


def _create_train_program(context: BenchmarkContext, contender: str) -> Program:
    workdir = context.directory / contender / "run"
    shutil.rmtree(workdir, ignore_errors=True)
    if contender == "ours":
        return context.create_lbpnet_program(
            "train",
            "--config=nlbpnet",
            f"--workdir={workdir}",
            f"--platform={context.device}",
            f"--config.train.precision={context.precision}",
        )
    return _create_peer_program(context, contender, "train", context.directory / "prepared.npz", workdir)


def _create_predict_program(context: BenchmarkContext, contender: str) -> Program:
    workdir = context.directory / contender / "run"
    image_path = inputs.extract_first_image(context.nuaa_archive, context.directory / "images")
    if contender == "ours":
        detector_path = workdir / "detector.safetensors"
        return context.create_lbpnet_program(
            "predict", detector_path, image_path, f"--platform={context.device}"
        )
    return _create_peer_program(context, contender, "predict", workdir / "weights", image_path)
