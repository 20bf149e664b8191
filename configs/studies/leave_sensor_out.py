"""Leave-one-sensor-out evaluation, which the fingerprint paper's Table IV lacks.

lbpnet study --config=leave_sensor_out --config.data.source=LivDet

The source can also be a manifest with a sensor column, or one source for each sensor: A,B,C.
"""

from lbpnet_jax.evaluation.reference_results import SENSORS
from lbpnet_jax.fingerprint.study_data import resolve_study_data
from lbpnet_jax.workflows.grid import Row, Run, base_study


def generate_rows(study):
    data = resolve_study_data(study, SENSORS)
    data.require_several_sensors()
    for net in study.nets:
        for sensor in study.sensors or data.sensors:
            changes = {
                "protocol.name": "leave_sensor_out",
                "protocol.sensor": sensor,
                "protocol.material": data.select_material(study.material),
                "published": "",
            }
            run = Run(f"{net}_without_{sensor}", net, data.changes | changes)
            yield Row(f"{net} on unseen {sensor}", run, figure=f"roc_{net}")


def get_config():
    study = base_study("Leave one sensor out", generate_rows)
    study.nets = ("caffenet", "googlenet")
    study.sensors = ()  # An empty `study.sensors` holds out each sensor in turn.
    # "auto" selects gelatin on the sensors of Table IV, so that the sensor is the only unseen factor. On
    # other sensors it selects all materials, as an empty `material` does.
    study.material = "auto"
    study.columns = ("eer", "auc", "far", "frr", "hter")
    return study
