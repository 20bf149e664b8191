"""A learning rate sweep that selects both the rate and each run's weights on validation subjects.

lbpnet study --config=learning_rates --config.data.source=NormalizedFace.zip
"""

from lbpnet_jax.workflows.grid import Row, Run, base_study


def generate_rows(study):
    for rate in study.rates:
        changes = {"optimizer.learning_rate": rate, "published": ""}
        yield Row(f"Rate {rate}", Run(f"rate_{rate}", study.base, changes))


def get_config():
    study = base_study("Learning rates", generate_rows)
    study.base = "nlbpnet"
    study.rates = (0.003, 0.01, 0.03)
    study.protocol = {"validation": 0.3}
    study.train.update(eval_every=20, keep_best="eer")
    study.columns = ("validation.eer", "validation.hter", "eer", "hter")
    study.select_by = "validation.eer"
    return study
