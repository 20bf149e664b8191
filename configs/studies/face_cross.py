"""Cross-dataset evaluation of the face detector: each source in turn is the test set.

lbpnet study --config=face_cross --config.data.source=A,B,C,D
"""

from lbpnet_jax.data.readers.source_names import resolve_named_sources
from lbpnet_jax.errors import UserError
from lbpnet_jax.workflows.grid import Row, Run, base_study


def generate_rows(study):
    names = list(resolve_named_sources(study.data.source)) if study.data.source else []
    if len(names) < 2:
        raise UserError("face_cross needs several sources, as in --config.data.source=A,B,C,D.")
    for name in names:
        changes = {"protocol.name": "leave_source_out", "protocol.source": name}
        yield Row(name, Run(f"without_{name}", "face", changes))


def get_config():
    study = base_study("Faces: tested on one source, trained on the others", generate_rows)
    study.columns = ("eer", "hter", "far", "frr", "auc", "ready.eer", "ready.hter")
    study.mean_row = True
    return study
