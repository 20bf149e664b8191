"""The networks of Marasco, Wild and Cukic (2016), each trained and tested on one sensor at a time.

lbpnet study --config=fingerprint_sensors --config.data.source=A,B,C

The source can be one source for each sensor, a manifest with a sensor column, or LivDet 2013.
"""

from lbpnet_jax.fingerprint.study_data import resolve_study_data
from lbpnet_jax.workflows.grid import Row, Run, base_study


def generate_rows(study):
    data = resolve_study_data(study, ["2013_biometrika", "2013_italdata"])
    for net in study.nets:
        branch = {"model.network": study.siamese_branch} if net == "siamese" else {}
        for sensor in study.sensors or data.sensors or [""]:
            name = sensor or "all"
            run = Run(f"{net}_on_{name}", net, data.changes | branch | {"protocol.sensor": sensor})
            yield Row(f"{net} on {name}", run, figure=f"roc_{net}")


def get_config():
    study = base_study("One model for each sensor", generate_rows)
    study.nets = ("googlenet", "siamese")
    # The paper's branches are CaffeNets. With GoogLeNets, one `model.weights` file suits both nets.
    study.siamese_branch = "googlenet"
    study.sensors = ()  # An empty `study.sensors` selects every sensor.
    study.columns = ("eer", "auc", "far", "frr", "hter")
    study.note = "FAR is the paper's APCER, FRR its NPCER and HTER its ACE."
    return study
