"""The recommended face detector, cross-validated by subject within the training data.

lbpnet study --config=face_folds --config.data.source=my-faces
"""

from lbpnet_jax.workflows.grid import Row, Run, base_study


def generate_rows(study):
    for fold in range(study.folds):
        changes = {"protocol.folds": study.folds, "protocol.fold": fold}
        yield Row(f"Fold {fold}", Run(f"fold_{fold}", "face", changes))


def get_config():
    study = base_study("The face detector on unseen subjects", generate_rows)
    study.folds = 5
    return study
