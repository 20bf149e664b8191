"""Table II and Figs. 5 and 6 of Marasco, Wild and Cukic (2016): leave-one-material-out evaluation.

lbpnet study --config=fingerprint_table2 --config.data.source=LivDet2013

The source can also be a manifest or a directory whose spoofs have an attack type.
"""

from lbpnet_jax.errors import UserError
from lbpnet_jax.fingerprint.study_data import USER_DATA_NAME, find_reference_key, resolve_study_data
from lbpnet_jax.workflows.grid import Row, Run, base_study


def generate_rows(study):
    data = resolve_study_data(study, ["2013_biometrika"])
    if len(data.materials) < 2:
        raise UserError(
            f"This study needs at least 2 materials, and the test data names {len(data.materials)}. "
            "Give each spoof's material in the manifest's attack_type column."
        )
    materials = study.materials or data.materials
    for net in study.nets:
        # A protocol that names a material holds out no source or session, and all runs need one test split.
        holdout = {"protocol.hold_out": "none"} if data.name == USER_DATA_NAME else {}
        run = Run(net, net, data.changes | holdout)
        yield Row(f"{net}: all on all", run, figure=f"roc_{net}")
        for material in materials:
            yield Row(f"{net}: all on {material}", run, ("attack_type", material), figure=f"roc_{net}")
        for material in materials:
            changes = {
                "protocol.name": "leave_material_out",
                "protocol.material": material,
                "published": find_reference_key(net, f"without_{material}"),
            }
            run = Run(f"{net}_without_{material}", net, data.changes | changes)
            label = f"{net}: without {material}"
            yield Row(f"{label} on all", run, figure="")
            yield Row(f"{label} on {material}", run, ("attack_type", material), figure=f"roc_{net}_unseen")


def get_config():
    study = base_study("Robustness to unseen materials: Table II", generate_rows)
    study.nets = ("siamese", "caffenet", "googlenet")
    study.materials = ()  # An empty `study.materials` selects every material of the test split.
    study.columns = ("auc", "far", "frr", "hter")
    study.note = (
        "Rows name the materials trained on, then those tested on. "
        "FAR is the paper's APCER and FRR its NPCER. "
        "Some published rows give one model two NPCERs; they are quoted as printed."
    )
    return study
