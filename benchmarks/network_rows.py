"""The rows step/CONFIG and score/CONFIG/BATCH_SIZE, which time a network inside a running process."""

from collections.abc import Iterator, Sequence

from benchmarks import inputs
from benchmarks.context import BenchmarkContext, Row
from benchmarks.processes import Program, measure_workers, start_workers
from lbpnet_jax.config import SHIPPED_CONFIGS_DIRECTORY

CONFIG_NAMES = [
    path.stem
    for path in sorted(SHIPPED_CONFIGS_DIRECTORY.glob("*.py"))
    if path.stem not in ("demo", "face", "finetune", "silent_face")
]
SCORING_BATCH_SIZES = (1, 64, 1024)


def measure_training_step_time(context: BenchmarkContext) -> Iterator[Row]:
    """Yield the selected step/* rows."""
    for config_name in CONFIG_NAMES:
        row_name = f"step/{config_name}"
        if not context.is_selected(row_name) or inputs.load_workload(config_name).is_frozen:
            continue
        with start_workers(
            _create_worker_commands(context, config_name, context.training_contenders)
        ) as workers:
            yield Row(
                row_name, measure_workers(workers, "step", [], context.round_count, warmup_arguments=[])
            )


def measure_scoring_time(context: BenchmarkContext) -> Iterator[Row]:
    """Yield the selected score/* rows. Skip Siamese networks, which cost the same as one branch."""
    for config_name in CONFIG_NAMES:
        batch_sizes = [
            size for size in SCORING_BATCH_SIZES if context.is_selected(f"score/{config_name}/{size}")
        ]
        workload = inputs.load_workload(config_name)
        if not batch_sizes or workload.embedding:
            continue
        contenders = [
            name for name in context.training_contenders if name != "caffe" or not workload.is_frozen
        ]
        with start_workers(_create_worker_commands(context, config_name, contenders)) as workers:
            for batch_size in batch_sizes:
                warmup_size = min(batch_size, 64) if context.device == "cpu" else batch_size
                measurements = measure_workers(
                    workers, "score", [batch_size], context.round_count, [warmup_size]
                )
                yield Row(f"score/{config_name}/{batch_size}", measurements)


def _create_worker_commands(
    context: BenchmarkContext, config_name: str, contenders: Sequence[str]
) -> dict[str, Program]:
    programs = {}
    for contender in contenders:
        settings = context.serialize_settings(contender, config_name)
        programs[contender] = context.create_python_program(contender, "-m", "benchmarks.worker", settings)
    return programs
