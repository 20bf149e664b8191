"""The self-contained report.html."""

import base64
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import jinja2
import numpy as np

from lbpnet_jax.data.audit.dataset_audit import DatasetAudit
from lbpnet_jax.evaluation import formatting
from lbpnet_jax.evaluation.metrics import compute_error_curve
from lbpnet_jax.evaluation.reference_results import REFERENCE_RESULTS
from lbpnet_jax.evaluation.results import EvaluationReport, SubjectErrors
from lbpnet_jax.evaluation.scores import ScoreSet
from lbpnet_jax.reporting.terminal import describe_worst_subjects, format_interval, list_footnotes
from lbpnet_jax.system import atomic

MAX_SUBJECT_ROWS = 20
MAX_CURVES = 14
_FIGURE_NAMES = ("roc", "det", "scores", "loss", "validation", "roc_by_attack_type", "roc_by_sensor")
OUTPUT_FILES = ("report.html", *(name + suffix for name in _FIGURE_NAMES for suffix in (".svg", ".pdf")))


class GalleryImage(NamedTuple):
    """A misclassified sample's heat map, as PNG data, with its caption."""

    caption: str
    png: bytes


class PageContent(NamedTuple):
    """The content of report.html that metrics.json does not store.

    Attributes:
        title: The page's heading.
        audit: The data audit, if the images were available.
        losses: The training loss at each step, if gradient descent ran.
        reference_key: The key in `REFERENCE_RESULTS` of a paper's results to show, or "".
        gallery: The misclassified samples to show.
        notes: Sentences that the training recipe adds below the table of results.
    """

    title: str
    audit: DatasetAudit | None = None
    losses: Sequence[float] | np.ndarray | None = None
    reference_key: str = ""
    gallery: Sequence[GalleryImage] = ()
    notes: Sequence[str] = ()


def write_report(workdir: Path, report: EvaluationReport, test_scores: ScoreSet, page: PageContent) -> None:
    """Write report.html, and each of its figures as SVG and PDF. Stale figures are deleted.

    Args:
        workdir: The output directory.
        report: The metrics to show.
        test_scores: The scores from which `report` was computed, for the figures.
        page: The title and the optional sections.
    """
    is_synthetic = report.is_synthetic or bool(page.audit and page.audit.is_synthetic)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        format_rate=formatting.format_rate,
        format_reference_rate=formatting.format_reference_rate,
        format_count="{:,}".format,
        encode_base64=lambda content: base64.b64encode(content).decode(),
    )
    html = environment.get_template("report.html.jinja").render(
        page=page,
        report=report,
        synthetic_note=formatting.SYNTHETIC_DATA_NOTE if is_synthetic else "",
        metric_names=formatting.METRIC_NAMES,
        reference=REFERENCE_RESULTS.get(page.reference_key),
        format_interval=format_interval,
        worst_subjects=describe_worst_subjects(report),
        footnotes=list_footnotes(report, page.reference_key),
        subject_rows=_select_worst_subjects(report),
        figures=_write_figures(workdir, report, test_scores, page, is_synthetic),
    )
    atomic.write_atomic(workdir / "report.html", html)


def _select_worst_subjects(report: EvaluationReport) -> dict[str, SubjectErrors]:
    def compute_highest_rate(subject: str) -> float:
        errors = report.by_subject[subject]
        frr = errors.rejected_live_count / max(errors.live_count, 1)
        far = errors.accepted_spoof_count / max(errors.spoof_count, 1)
        return max(frr, far)

    subjects = sorted(report.by_subject, key=compute_highest_rate, reverse=True)
    return {subject: report.by_subject[subject] for subject in subjects[:MAX_SUBJECT_ROWS]}


def _write_figures(
    workdir: Path, report: EvaluationReport, test_scores: ScoreSet, page: PageContent, is_synthetic: bool
) -> dict[str, bytes]:
    """Save each figure that the data supports, and return its SVG content by name."""
    from lbpnet_jax.reporting import plots  # Imported lazily, because Matplotlib is slow to load.

    draw_functions: dict[str, Callable[..., None]] = {}
    curve = compute_error_curve(test_scores)
    if curve.has_both_classes:
        roc_curves = {f"AUC {curve.compute_auc():.4f}": [curve]}
        det_curves = {f"EER {curve.compute_eer():.2%}": [curve]}
        draw_functions["roc"] = partial(plots.draw_roc, curves=roc_curves, operating_point=report.test)
        draw_functions["det"] = partial(plots.draw_det, curves=det_curves, operating_point=report.test)
    if test_scores.assessed_mask.any():
        draw_functions["scores"] = partial(
            plots.draw_histogram, score_set=test_scores, threshold=report.threshold
        )
    if page.losses is not None and len(page.losses):
        draw_functions["loss"] = partial(plots.draw_loss, losses=page.losses)
    if report.training and report.training.validation_history:
        draw_functions["validation"] = partial(
            plots.draw_validation,
            history=report.training.validation_history,
            best_step=report.training.best_step,
        )
    for field in ("attack_type", "sensor"):
        breakdown = report.breakdowns[field]
        eer_by_name = {name: metrics.eer for name, metrics in breakdown.items() if metrics.eer is not None}
        if len(eer_by_name) > 1:
            names = sorted(eer_by_name, key=eer_by_name.__getitem__, reverse=True)[:MAX_CURVES]
            curves = {name: [compute_error_curve(test_scores.select_group(field, name))] for name in names}
            draw_functions[f"roc_by_{field}"] = partial(plots.draw_roc, curves=curves)

    for name in set(_FIGURE_NAMES) - set(draw_functions):
        plots.remove_figure(workdir / name)
    return {
        name: plots.save_figure(workdir / name, draw, is_synthetic=is_synthetic)
        for name, draw in draw_functions.items()
    }
