"""Table IV of Marasco, Wild and Cukic (2016): one model for several sensors.

lbpnet study --config=fingerprint_table4 --config.data.source=LivDet

The source can also be a manifest with a sensor column, or one source for each sensor: A,B,C.
"""

from lbpnet_jax.evaluation.reference_results import SENSORS
from lbpnet_jax.fingerprint.study_data import find_reference_key, resolve_study_data
from lbpnet_jax.workflows.grid import Row, Run, base_study


def generate_rows(study):
    data = resolve_study_data(study, SENSORS)
    data.require_several_sensors()
    material = data.select_material(study.material)
    # Each setting is (sensor count, `protocol.sensor`, the sensors with a row, the paper's sensor count).
    settings = [(len(data.sensors), ",".join(data.sensors), data.sensors, 4)]
    if data.has_paper_sensors:
        settings = [(3, ",".join(SENSORS[:3]), SENSORS[:1], 3), (4, "", SENSORS, 4)]
    for net in study.nets:
        for count, sensor_filter, test_sensors, published_count in settings:
            changes = {
                "protocol.name": "one_material" if material else "official",
                "protocol.material": material,
                "protocol.sensor": sensor_filter,
                "published": find_reference_key(net, f"{published_count}_sensors"),
            }
            run = Run(f"{net}_{count}_sensors", net, data.changes | changes)
            label = f"{net}: {count} sensors on"
            yield Row(f"{label} all {count}", run, figure=f"roc_{net}")
            for sensor in test_sensors:
                yield Row(f"{label} {sensor}", run, ("sensor", sensor), figure=f"roc_{net}")


def get_config():
    study = base_study("Sensor interoperability: Table IV", generate_rows)
    study.nets = ("caffenet", "googlenet")
    study.material = "auto"  # "auto" selects gelatin on the paper's sensors, and all materials on others.
    study.columns = ("auc", "far", "frr", "hter")
    study.note = (
        "No row tests a sensor that training has not seen. The paper's 3-sensor model omits 2011_digital. "
        "FAR is the paper's APCER and FRR its NPCER."
    )
    return study
