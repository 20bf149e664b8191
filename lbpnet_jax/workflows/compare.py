"""The `compare` command."""

from collections.abc import Sequence
from pathlib import Path

from lbpnet_jax.data.readers.reader_options import ReaderOptions
from lbpnet_jax.experiments import run_comparison, run_directory
from lbpnet_jax.reporting import comparison, differences

COLUMNS = ("eer", "auc", "hter", "far", "frr", "apcer")


def compare_runs(paths: Sequence[Path], workdir: Path, reader_options: ReaderOptions) -> str:
    """Write the metrics table, the paired differences, and the ROC and DET plots of several runs.

    Args:
        paths: Run directories or score files.
        workdir: The output directory.
        reader_options: How to interpret the score files' labels.

    Returns:
        Both tables as Markdown.

    Raises:
        UserError: If a path is invalid, or `workdir` holds a training run or is locked.
    """
    run_directory.require_no_training_run(workdir)
    runs = run_comparison.load_runs(paths, reader_options)
    output_files = [*comparison.list_output_files(["roc", "det"]), *differences.OUTPUT_FILES]
    with run_directory.lock_workdir(workdir, output_files):
        rows = [run_comparison.create_comparison_row(name, run) for name, run in runs.items()]
        metrics_table = comparison.write_comparison(workdir, "Comparison", COLUMNS, rows)
        comparison.plot_error_curves(workdir / "det", rows)
        paired_results = run_comparison.compare_run_pairs(runs)
        differences_table = differences.write_differences(workdir, paired_results.rows, paired_results.notes)
    return f"{metrics_table}\n{differences_table}"
