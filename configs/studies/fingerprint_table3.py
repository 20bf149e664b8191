"""Table III of Marasco, Wild and Cukic (2016): settings of the Siamese network, on its validation sensor.

lbpnet study --config=fingerprint_table3 --config.data.source=LivDet2009

The source can also be a manifest or a labeled directory.
"""

from lbpnet_jax.fingerprint.study_data import resolve_study_data
from lbpnet_jax.workflows.grid import Row, Run, base_study

# Each setting is (`optimizer.learning_rate`, `model.embedding`, `train.steps`).
SETTINGS = ((1e-7, 50, 7500), (1e-4, 50, 7500), (1e-4, 50, 5000), (1e-4, 25, 5000))


def generate_rows(study):
    data = resolve_study_data(study, ["2009_identix"])
    for number, (rate, embedding_size, steps) in enumerate(SETTINGS, start=1):
        changes = {
            "optimizer.learning_rate": rate,
            "model.embedding": embedding_size,
            "train.steps": steps,
            "published": f"siamese/setting_{number}",
        }
        label = f"{number}: rate {rate:.0e}, {embedding_size} features, {study.train.steps or steps} steps"
        yield Row(label, Run(f"setting_{number}", "siamese", data.changes | changes))


def get_config():
    study = base_study("Settings of the Siamese network: Table III", generate_rows)
    study.columns = ("auc", "eer", "hter")
    return study
