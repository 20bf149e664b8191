"""The `predict` command, which scores captures and streams one output row per capture."""

import collections
import csv
import io
from pathlib import Path

from tqdm import tqdm

from lbpnet_jax.evaluation.formatting import is_formula
from lbpnet_jax.inference import output_files
from lbpnet_jax.inference.captures import Captures, expand_captures
from lbpnet_jax.inference.detector import Detector
from lbpnet_jax.inference.verdicts import Prediction
from lbpnet_jax.stored_keys import PREDICTION_KEYS, serialize_attributes
from lbpnet_jax.system import atomic
from lbpnet_jax.system.streams import tee_iterator


def write_predictions(
    detector: Detector,
    captures: Captures,
    output: io.TextIOBase,
    *,
    output_format: str,
    reference: Captures | None,
    heatmap_directory: Path | None,
    each_frame: bool,
) -> collections.Counter[str]:
    """Score captures, and write a row for each image or clip.

    Args:
        detector: The detector to score with.
        captures: Any input of `Detector.predict`.
        output: The stream to write rows to.
        output_format: "csv", or "livdet" for one integer score on each line.
        reference: As in `Detector.predict`.
        heatmap_directory: A directory for a heat map of each capture that has a score, or None.
        each_frame: Whether a clip's row is followed by one for each sampled frame.

    Returns:
        The number of captures with each verdict.

    Raises:
        UserError: `reference` is unusable, or a heat map would overwrite a file of another kind.
    """
    references = detector.enroll_references(reference)
    captures_to_score, captures_to_draw = tee_iterator(expand_captures(captures))
    results = detector.score_captures(captures_to_score, references)
    progress = tqdm(results, "Scoring", leave=False, unit="file", delay=1, disable=output.isatty() or None)
    writer = csv.DictWriter(output, list(PREDICTION_KEYS), lineterminator="\n")
    if output_format == "csv":
        writer.writeheader()

    verdict_counts: collections.Counter[str] = collections.Counter()
    for capture, result in zip(captures_to_draw, progress, strict=True):
        verdict_counts[result.overall.verdict] += 1
        if heatmap_directory and result.overall.score is not None:
            from lbpnet_jax.inference.heatmaps import draw_heatmap  # Matplotlib is slow to import.

            # Prefix the file name with the capture's index, because captures in different directories may
            # share a name.
            path = (
                heatmap_directory / f"{verdict_counts.total():05}-{Path(result.overall.path).stem[:50]}.png"
            )
            output_files.require_replaceable_file(path, "heat map", "--heatmaps")
            atomic.write_atomic(path, draw_heatmap(detector, capture, result, references))
        for prediction in result.to_rows(each_frame):
            if output_format == "csv":
                writer.writerow(serialize_attributes(_escape_formula_path(prediction), PREDICTION_KEYS))
            else:
                print(convert_to_livdet_score(prediction.score, detector.threshold), file=output)
    return verdict_counts


def convert_to_livdet_score(score: float | None, threshold: float) -> int:
    """Map `score` to LivDet's scale: 0 to 49 below `threshold`, else 50 to 100, and -1000 for None."""
    if score is None:
        return -1000
    if score < threshold:
        return min(int(50 * score / threshold), 49)
    return 50 + round(50 * (score - threshold) / ((1 - threshold) or 1))


def _escape_formula_path(prediction: Prediction) -> Prediction:
    """Prefix "./" to a path that a spreadsheet would evaluate as a formula. The path remains valid."""
    return prediction._replace(path="./" + prediction.path) if is_formula(prediction.path) else prediction
