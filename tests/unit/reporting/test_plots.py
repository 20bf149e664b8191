import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score

from lbpnet_jax.evaluation.metrics import compute_error_curve
from lbpnet_jax.reporting import plots
from tests.helpers.score_sets import create_score_set, simulate_population

pytestmark = pytest.mark.unit


def draw_roc(score_set, labels=("Run",)):
    axes = Figure().subplots()
    plots.draw_roc(axes, {label: [compute_error_curve(score_set)] for label in labels})
    return axes


def test_area_under_the_drawn_roc_is_the_auc():
    score_set = simulate_population()
    axes = draw_roc(score_set)
    far, live_accepted = axes.lines[0].get_data()
    area = np.trapezoid(live_accepted[::-1], far[::-1]) / 100**2
    assert (axes.get_xscale(), axes.get_yscale()) == ("linear", "linear")
    assert area == pytest.approx(roc_auc_score(score_set.live_mask, score_set.scores))


def test_constant_scores_are_drawn_on_the_chance_line():
    curve_line, chance_line = draw_roc(create_score_set([0.5] * 3, a=[0.5] * 6)).lines
    np.testing.assert_allclose(*curve_line.get_data(), atol=1e-9)
    assert chance_line.get_xydata().tolist() == [[0, 0], [100, 100]]


@pytest.mark.parametrize(("live_score", "inset_count"), [(0.9, 1), (0.1, 0)])
def test_inset_is_omitted_where_it_could_overlap_a_curve(live_score, inset_count):
    assert len(draw_roc(create_score_set([live_score], a=[0.5])).child_axes) == inset_count


@pytest.mark.parametrize("curve_count", [1, 14])
def test_legend_is_outside_the_axes(curve_count):
    axes = draw_roc(create_score_set([0.9], a=[0.5]), [f"Run {index}" for index in range(curve_count)])
    assert not axes.get_legend().get_window_extent().overlaps(axes.get_window_extent())
