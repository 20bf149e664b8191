"""A small study and a fake training function, for testing a study's logic without training."""

from lbpnet_jax.evaluation.metrics_json import serialize_report
from lbpnet_jax.evaluation.score_csv import write_scores
from lbpnet_jax.evaluation.summary import summarize_scores
from lbpnet_jax.system import gcs
from lbpnet_jax.workflows.grid import Row, Run, base_study
from tests.helpers.score_sets import simulate_population

SPECIAL_CHARACTER_LABEL = "=b|_50% <i>"


def create_two_run_study():
    first_run = Run("a", "lbpnet")
    rows = [
        Row("A", first_run),
        Row("A on latex", first_run, ("attack_type", "latex")),
        Row(SPECIAL_CHARACTER_LABEL, Run("b", "nlbpnet", {"train.steps": 7})),
        Row("Quoted", published="cdd"),
    ]
    return base_study("Title", lambda study: rows)


class FakeTrain:
    """Replaces `train`, and writes simulated scores.

    Attributes:
        calls: The (network, seed) of each call.
        errors: The exception to raise for a (network, seed).
    """

    def __init__(self):
        self.calls = []
        self.errors = {}

    def __call__(self, config, workdir):
        key = (config.model.network, config.seed)
        self.calls.append(key)
        if key in self.errors:
            raise self.errors[key]
        scores = simulate_population(subjects=4, seed=config.seed)
        gcs.create_directory(workdir)
        write_scores(workdir / "scores-eval.csv", scores)
        return serialize_report(summarize_scores(scores, 0.5)) | {
            "data": {"name": "textures", "synthetic": True}
        }


def install_fake_train(monkeypatch):
    fake_train = FakeTrain()
    monkeypatch.setattr("lbpnet_jax.workflows.study.train", fake_train)
    return fake_train
