"""The types that a study's config file uses. This module imports nothing else from the package."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from ml_collections import ConfigDict


class Run(NamedTuple):
    """An experiment, which the study trains once for each seed.

    Attributes:
        name: The name of its directory under runs/.
        config: The name of a shipped config, or the path of a config file.
        changes: The fields to override, by dotted name.
        baseline: The name of an SVM baseline to fit on the config's data, with one seed, or "" to train the
            config's network.
    """

    name: str
    config: str
    changes: Mapping[str, Any] = {}
    baseline: str = ""


class Row(NamedTuple):
    """A row of the study's table.

    Attributes:
        label: The text of its first column.
        run: The run that it shows, which other rows may share. With None, it shows only published results.
        part: ("attack_type", NAME) or ("sensor", NAME) restricts it to that subset of the test split.
            So does (COLUMN, VALUE), for a column in `report.group_by`.
        published: A key of `REFERENCE_RESULTS`. The default is the config's `published`, followed by "/NAME"
            if there is a `part`.
        figure: The name of the figure that shows its ROC curve, or "" for none.
    """

    label: str
    run: Run | None = None
    part: tuple[str, str] | None = None
    published: str = ""
    figure: str = "roc"


def base_study(title: str, rows: Callable[[ConfigDict], Iterable[Row]]) -> ConfigDict:
    """Return a study's config with the default seeds, columns and shared fields.

    Args:
        title: The table's title.
        rows: Generates the table's rows from the final config, so they can depend on --config.FIELD flags.

    Returns:
        The config. Its `data`, `model` and `train` fields override those of every run, unless they are empty,
        zero or false. Its `report` fields always override them.
    """
    return ConfigDict(
        {
            "title": title,
            "note": "",
            "rows": rows,
            "seeds": (0, 1, 2),
            "columns": ("eer", "auc", "hter", "far", "frr"),
            "data": {
                "name": "",
                "source": "",
                "layout": "",
                "live_label": "",
                "crop": "",
                "skip_corrupt": False,
            },
            "model": {"weights": ""},
            "train": {"steps": 0, "batch_size": 0, "precision": "", "eval_every": 0, "keep_best": ""},
            "report": {"stress_sample": 0, "stress_full": (), "clip_pooling": "mean", "group_by": ""},
        }
    )
