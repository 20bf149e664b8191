"""The plots of reports and studies, saved as SVG and PDF."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import NormalDist
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from jaxtyping import Float
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from lbpnet_jax.evaluation.formatting import replace_control_characters
from lbpnet_jax.evaluation.metrics import ErrorCurve, ErrorRates
from lbpnet_jax.evaluation.scores import ScoreSet
from lbpnet_jax.evaluation.thresholds import are_probabilities
from lbpnet_jax.evaluation.validation_history import ValidationPoint
from lbpnet_jax.system import atomic

Vector = Float[np.ndarray, " points"]
CurvesByLabel = Mapping[str, Sequence[ErrorCurve]]
LegendEntries = Sequence[tuple[str, Artist]]

# The Okabe-Ito palette, which is colorblind-safe.
_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333")
_LINE_STYLES = ("-", "--", ":", "-.")
_MARKERS = "s^DvP<X"
_FOREGROUND_COLOR = "#1f2933"
_DIAGONAL_STYLE: Any = {"color": "#9aa5b1", "linewidth": 0.8}
_FAR_LABEL = "Attacks accepted, FAR (%)"
# The ROC inset is drawn only if every curve has a point with FAR and FRR of at most `_INSET_MAX_RATE`.
_INSET_MAX_RATE = 0.15
# The widths, in characters, of a legend row and of a legend entry's handle.
_LEGEND_ROW_LENGTH = 84
_LEGEND_HANDLE_LENGTH = 9
_RC_PARAMS = {
    "font.size": 9,
    "font.family": "sans-serif",
    "axes.edgecolor": "#7b8794",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#e4e7eb",
    "legend.edgecolor": "none",
    "legend.fontsize": 8,
    "lines.linewidth": 1.6,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "pdf.fonttype": 42,  # Embed TrueType fonts, because publishers reject Type 3 fonts.
    "svg.fonttype": "none",
    "svg.hashsalt": "lbpnet",  # A fixed salt makes the SVG's element IDs deterministic.
    "text.parse_math": False,  # Labels are user-supplied text, so "$" must not start mathtext.
    "text.usetex": False,
}


class _RateTicks(NamedTuple):
    """The ticks of a rate axis that cannot represent 0. The first tick, `floor`, is labeled "0"."""

    floor: float
    rates: Vector
    labels: list[str]


def save_figure(stem: Path, draw: Callable[[Axes], None], *, is_synthetic: bool) -> bytes:
    """Draw a figure, and write it as SVG and PDF.

    Args:
        stem: The output path without a suffix.
        draw: Draws the plot on the given axes.
        is_synthetic: Whether to label the figure as synthetic data.

    Returns:
        The content of the SVG file.
    """
    with matplotlib.rc_context(_RC_PARAMS), warnings.catch_warnings():  # type: ignore[arg-type]
        # Ignore missing-glyph warnings, because the SVG viewer renders text with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(4.8, 3.6))
        # Use a fixed axes rectangle, because a Matplotlib layout engine would render the figure twice.
        axes = figure.add_axes((0.15, 0.125, 0.81, 0.805))
        draw(axes)
        if is_synthetic:
            axes.text(1, 1.02, "SYNTHETIC DATA", transform=axes.transAxes, ha="right", color="#b44d12")
        bbox_inches = figure.bbox_inches.frozen()
        legend = axes.get_legend()
        if legend:
            legend_bbox = legend.get_window_extent().transformed(figure.dpi_scale_trans.inverted())
            bbox_inches = Bbox.union([bbox_inches, legend_bbox.padded(0.05)])
        svg_buffer = io.BytesIO()
        figure.savefig(svg_buffer, format="svg", bbox_inches=bbox_inches, metadata={"Date": None})
        atomic.write_atomic(stem.with_suffix(".svg"), svg_buffer.getvalue())
        with atomic.open_atomic(stem.with_suffix(".pdf")) as file:
            figure.savefig(file, format="pdf", bbox_inches=bbox_inches, metadata={"CreationDate": None})
    return svg_buffer.getvalue()


def remove_figure(stem: Path) -> None:
    """Delete the SVG and PDF files of a stale figure, if they exist."""
    for suffix in (".svg", ".pdf"):
        stem.with_suffix(suffix).unlink(missing_ok=True)


def draw_roc(axes: Axes, curves: CurvesByLabel, operating_point: ErrorRates | None = None) -> None:
    """Draw ROC curves on linear axes, with the chance line.

    If every curve passes through the upper left corner, an inset below the chance line magnifies that corner.

    Args:
        axes: The axes to draw on.
        curves: The curves of each legend label. The first is opaque, and other seeds' are translucent.
        operating_point: The rates at the threshold, to mark with a dot.
    """

    def transform_rates(far: Vector, frr: Vector) -> tuple[Vector, Vector]:
        return 100 * far, 100 * (1 - frr)

    entries = _draw_curves(axes, curves, operating_point, transform_rates)
    (chance_line,) = axes.plot((0, 100), (0, 100), **_DIAGONAL_STYLE)
    _add_legend(axes, [*entries, ("Chance", chance_line)])
    axes.set(xlim=(-2, 102), ylim=(-2, 102), xlabel=_FAR_LABEL, ylabel="Live accepted, 100 - FRR (%)")

    all_curves = [curve for seed_curves in curves.values() for curve in seed_curves]
    if all(np.maximum(curve.far, curve.frr).min() <= _INSET_MAX_RATE for curve in all_curves):
        inset = axes.inset_axes((0.59, 0.09, 0.38, 0.4))
        _draw_curves(inset, curves, operating_point, transform_rates)
        inset.set(xlim=(-0.6, 20), ylim=(80, 100.6), xticks=(0, 10, 20), yticks=(80, 90, 100))
        inset.spines[:].set_visible(True)
        inset.tick_params(labelsize=7, pad=2)


def draw_det(axes: Axes, curves: CurvesByLabel, operating_point: ErrorRates | None = None) -> None:
    """Draw DET curves on the normal deviate scale. The arguments are those of `draw_roc`."""
    deviates = np.linspace(-6, 6, 601)
    probabilities = [NormalDist().cdf(deviate) for deviate in deviates]
    ticks = _compute_ticks(curves, (0.01, 0.1, 1, 5, 20, 50, 80))

    def transform_rates(far: Vector, frr: Vector) -> tuple[Vector, Vector]:
        x, y = np.interp(np.maximum([far, frr], ticks.floor), probabilities, deviates)
        return x, y

    tick_positions = np.interp(ticks.rates, probabilities, deviates)
    limits = (tick_positions[0] - 0.15, 1.3)
    entries = _draw_curves(axes, curves, operating_point, transform_rates)
    (diagonal,) = axes.plot(limits, limits, **_DIAGONAL_STYLE)
    _add_legend(axes, [*entries, ("Equal error", diagonal)])
    axes.set_xticks(tick_positions, ticks.labels)
    axes.set_yticks(tick_positions, ticks.labels)
    axes.set(xlim=limits, ylim=limits, xlabel=_FAR_LABEL, ylabel="Live rejected, FRR (%)")


def draw_histogram(axes: Axes, score_set: ScoreSet, threshold: float) -> None:
    """Draw each class's score histogram. Probabilities cluster at 0 and 1, so they are shown as logits."""
    values = np.append(score_set.scores[score_set.assessed_mask], threshold)
    axes.set(xlabel="Score", ylabel="Fraction of the class (%)")
    if are_probabilities(values):
        values = np.clip(values, 1e-16, 1 - 1e-16)
        values = np.log(values / (1 - values))
        axes.set_xlabel("Logit of the score (0 is a score of 0.5)")
    max_magnitude = np.abs(values).max()
    # Rescale scores above 1e100, which would overflow Matplotlib's axis limit computation.
    if max_magnitude > 1e100:
        values = values / max_magnitude
        axes.set_xlabel(f"Score, divided by {max_magnitude:.3g}")
    # `margin` ensures a positive histogram bin width if all scores are equal.
    margin = 1e-6 * (np.abs(values).max() or 1)
    edges = np.linspace(values.min() - margin, values.max() + margin, 51)
    live_mask = score_set.live_mask[score_set.assessed_mask]
    for label, mask, color, hatch in (
        ("Live", live_mask, _COLORS[0], ""),
        ("Spoof", ~live_mask, _COLORS[1], "////"),
    ):
        if mask.any():
            counts, _ = np.histogram(values[:-1][mask], edges)
            percentages = 100 * counts / mask.sum()
            axes.stairs(percentages, edges, fill=True, alpha=0.6, facecolor=color, hatch=hatch, label=label)
    axes.axvline(values[-1], color=_FOREGROUND_COLOR, linewidth=1, linestyle="--", label="Threshold")
    _add_legend(axes)


def draw_loss(axes: Axes, losses: Sequence[float] | Vector) -> None:
    """Draw the loss of each step, and its moving average over 5% of the steps."""
    steps = np.arange(1, len(losses) + 1)
    window = max(len(losses) // 20, 1)
    means = np.convolve(losses, np.ones(window) / window, mode="valid")
    axes.plot(steps, losses, color=_COLORS[0], alpha=0.3, linewidth=0.8, label="Each step")
    axes.plot(steps[: len(means)] + (window - 1) / 2, means, color=_COLORS[0], label="Moving mean")
    axes.set(xlabel="Step", ylabel="Training loss", xlim=(0, len(losses)))
    axes.set_ylim(bottom=0 if min(losses) >= 0 else None)  # A custom loss can be negative.
    _add_legend(axes)


def draw_validation(axes: Axes, history: Sequence[ValidationPoint], best_step: int | None) -> None:
    """Draw the validation EER and HTER by step, and mark the step whose weights were selected."""
    steps = [point.step for point in history]
    for index, name in enumerate(("eer", "hter")):
        percentages = 100 * np.array([getattr(point, name) for point in history], float)
        (line,) = axes.plot(steps, percentages, label=name.upper(), markersize=3, clip_on=False)
        line.set(color=_COLORS[index], linestyle=_LINE_STYLES[index], marker=_MARKERS[index])
    if best_step:
        label = f"Selected: step {best_step:,}"
        axes.axvline(best_step, color=_FOREGROUND_COLOR, linestyle=":", linewidth=1, label=label)
    axes.set(xlabel="Step", ylabel="Validation error (%)", xlim=(0, 1.02 * steps[-1]), ylim=(0, None))
    _add_legend(axes)


def _add_legend(axes: Axes, entries: LegendEntries = ()) -> None:
    """Add a legend below the axes, where it covers no data. The default entries are the labeled artists."""
    handles, labels = axes.get_legend_handles_labels()
    if entries:
        labels = [label for label, _ in entries]
        handles = [handle for _, handle in entries]
    column_count = max(_LEGEND_ROW_LENGTH // (max(map(len, labels)) + _LEGEND_HANDLE_LENGTH), 1)
    axes.legend(
        handles,
        labels,
        ncols=column_count,
        loc="upper center",
        bbox_to_anchor=(0.45, -0.14),
        handlelength=3,
        columnspacing=1.5,
    )


def _draw_curves(
    axes: Axes,
    curves: CurvesByLabel,
    operating_point: ErrorRates | None,
    transform_rates: Callable[[Vector, Vector], tuple[Vector, Vector]],
) -> LegendEntries:
    handles = []
    labels = [_truncate_label(label) for label in curves]
    for index, seed_curves in enumerate(curves.values()):
        # Vary the line style and marker, so that the curves are distinguishable in grayscale.
        style: Any = {"color": _COLORS[index % 7], "linestyle": _LINE_STYLES[index % 4]}
        marker_style: Any = {"markersize": 4.5, "markerfacecolor": "white"}
        if len(curves) > 1:
            marker_style |= {"marker": _MARKERS[index % 7], "markevery": (0.04 * (index % 5), 0.2)}
        first_line, *other_lines = (transform_rates(*_interpolate_ties(curve)) for curve in seed_curves)
        handles += axes.plot(*first_line, **style, **marker_style, zorder=3)
        for line in other_lines:
            axes.plot(*line, **style, linewidth=0.7, alpha=0.35)
    if operating_point:
        x, y = transform_rates(np.array([operating_point.far]), np.array([operating_point.frr]))
        handles += axes.plot(x, y, "o", color=_FOREGROUND_COLOR, markersize=5, zorder=4)
        labels.append("At the threshold")
    return list(zip(labels, handles, strict=True))


def _interpolate_ties(curve: ErrorCurve) -> tuple[Vector, Vector]:
    """Return FAR and FRR with extra points on the 200 largest diagonal segments, which tied scores cause.

    Such a segment is straight in linear coordinates, and therefore curved on nonlinear axes.
    """
    areas = np.abs(np.diff(curve.far) * np.diff(curve.frr))
    segment_indices = np.argsort(-areas)[: min(np.count_nonzero(areas), 200)]
    vertex_indices = np.arange(len(curve.far))
    offsets = 1 / (1 + np.exp(np.linspace(-12, 12, 49)))
    positions = np.union1d(vertex_indices, segment_indices[:, None] + offsets)
    return np.interp(positions, vertex_indices, curve.far), np.interp(positions, vertex_indices, curve.frr)


def _compute_ticks(curves: CurvesByLabel, percentages: Sequence[float]) -> _RateTicks:
    """Compute the axis ticks. A rate of 0 maps to `floor`, so that an error-free curve stays visible."""
    max_class_size = max(
        max(curve.accepted_attacks[0], curve.rejected_live[-1])
        for seed_curves in curves.values()
        for curve in seed_curves
    )
    floor = float(np.clip(0.4 / max_class_size, 1e-8, 0.004))
    visible = [percentage for percentage in percentages if percentage / 100 >= 2.4 * floor]
    labels = ["0", *(f"{percentage:g}" for percentage in visible)]
    return _RateTicks(floor, np.array([floor, *np.divide(visible, 100)]), labels)


def _truncate_label(label: str) -> str:
    return replace_control_characters(label if len(label) <= 48 else f"{label[:47]}…") or "(unnamed)"
