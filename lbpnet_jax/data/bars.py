"""Detection of the flat bars that letterboxing and padding add at a frame's edges.

A bar has one level, and ends in an abrupt step that is parallel to the edge. A photographed bezel has
sensor noise and is tilted, and a plain wall ends gradually or at a silhouette, so neither is a bar.
"""

import numpy as np
from jaxtyping import UInt8
from PIL import Image

from lbpnet_jax.data.codecs.pixels import convert_mode
from lbpnet_jax.data.regions import MIN_SIDE, Bounds

# The maximum absolute deviation of a bar pixel from the bar's median, in gray levels.
MAX_LEVEL_DEVIATION = 2
# The number of pixel lines searched for a bar's edge, equal to the JPEG and video macroblock size.
RINGING_LINE_COUNT = 16
# The minimum fraction of pixels in the first content line whose deviation from the bar's median gray level
# exceeds `MAX_LEVEL_DEVIATION`.
MIN_STEP_COVERAGE = 0.25
# The minimum increase in `mean_deviations` between adjacent pixel lines at a bar's edge, as a fraction of
# `mean_deviations.max()`.
MIN_STEP_ABRUPTNESS = 0.35
MAX_NESTING_DEPTH = 3  # The maximum number of nested padding layers that `find_content_bounds` removes.

Lines = UInt8[np.ndarray, "lines length"]  # The rows or the columns of a frame, starting from one edge.


def find_content_bounds(frame: Image.Image) -> Bounds:
    """Return the (left, top, right, bottom) bounds of `frame`, excluding letterbox bars."""
    left = 0
    top = 0
    right, bottom = frame.size
    if not _has_uniform_edge(frame):
        return left, top, right, bottom
    pixels = np.asarray(convert_mode(frame, "L"))
    for _ in range(MAX_NESTING_DEPTH):
        left_width, right_width = _compute_opposite_bar_widths(pixels[top:bottom, left:right].T)
        left += left_width
        right -= right_width
        top_width, bottom_width = _compute_opposite_bar_widths(pixels[top:bottom, left:right])
        top += top_width
        bottom -= bottom_width
        if not (left_width or right_width or top_width or bottom_width):
            break
    return left, top, right, bottom


def _has_uniform_edge(frame: Image.Image) -> bool:
    width, height = frame.size
    edges = (
        (0, 0, width, 1),
        (0, height - 1, width, height),
        (0, 0, 1, height),
        (width - 1, 0, width, height),
    )
    edge_levels = (np.asarray(frame.crop(edge).convert("L")) for edge in edges)
    return any(np.ptp(levels) <= 2 * MAX_LEVEL_DEVIATION for levels in edge_levels)


def _compute_opposite_bar_widths(lines: Lines) -> tuple[int, int]:
    """Return the widths of the bars at the start and at the end of `lines`."""
    start_width = _compute_bar_width(lines)
    end_width = _compute_bar_width(lines[::-1])
    # A bar's edge is undetectable if the adjacent content has the same gray level. In that case, assume
    # symmetric padding, so that `start_width` equals `end_width`.
    if start_width and _count_uniform_lines(lines[::-1], lines[0]) >= start_width + 2:
        end_width = end_width or start_width
    elif end_width and _count_uniform_lines(lines, lines[-1]) >= end_width + 2:
        start_width = start_width or end_width
    return (start_width, end_width) if len(lines) - start_width - end_width >= MIN_SIDE else (0, 0)


def _compute_bar_width(lines: Lines) -> int:
    """Return the width of the bar at the start of `lines`, or 0 if there is none."""
    flat_count = _count_uniform_lines(lines, lines[0])
    if flat_count in (0, len(lines)):
        return 0
    deviations = np.abs(lines[flat_count - 1 : flat_count + RINGING_LINE_COUNT] - np.median(lines[0]))
    mean_deviations = deviations.mean(axis=1)
    is_step = np.diff(mean_deviations) >= MIN_STEP_ABRUPTNESS * mean_deviations.max()
    is_step &= (deviations[1:] > MAX_LEVEL_DEVIATION).mean(axis=1) >= MIN_STEP_COVERAGE
    return flat_count + int(is_step.argmax()) if is_step.any() else 0


def _count_uniform_lines(lines: Lines, edge_line: UInt8[np.ndarray, " length"]) -> int:
    """Count the leading `lines` whose pixels all have the median level of `edge_line`."""
    level = np.median(edge_line)
    is_flat = lines.min(axis=1) >= level - MAX_LEVEL_DEVIATION
    is_flat &= lines.max(axis=1) <= level + MAX_LEVEL_DEVIATION
    return len(lines) if is_flat.all() else int(is_flat.argmin())
