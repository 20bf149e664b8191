"""An ablation of the LBP conventions that the face paper does not state, on the shipped n-LBPnet.

lbpnet study --config=lbp_conventions --config.data.source=NormalizedFace.zip
"""

from lbpnet_jax.workflows.grid import Row, Run, base_study

NEIGHBORS = ("top left", "top", "top right", "right", "bottom right", "bottom", "bottom left", "left")

VARIANTS = {
    "Shipped": {},
    "Ties set the bit (>=)": {"ties": True},
    "Counterclockwise": {"clockwise": False},
    "Circular sampling": {"circular": True},
    "Centered codes": {"centred": True},
    "Raw codes, 0 to 255": {"scale": 1.0},
    **{f"Start at {NEIGHBORS[start]}": {"start": start} for start in range(1, 8)},
}


def generate_rows(study):
    for label, options in VARIANTS.items():
        changes = {f"model.options.{name}": value for name, value in options.items()}
        name = "_".join(f"{name}-{value}" for name, value in options.items()).lower() or "shipped"
        # Clear `published`: the paper's LBP convention is unknown, so the reference results have a separate
        # row.
        yield Row(label, Run(name, study.net, changes | {"published": ""}))
    yield Row("Paper (convention not stated)", published=study.net)


def get_config():
    study = base_study("LBP conventions", generate_rows)
    study.net = "nlbpnet"
    study.columns = ("eer", "auc", "hter", "mirrored.eer", "mirrored.hter")
    study.report.stress_full = ("mirrored",)
    study.note = (
        "Shipped: neighbor > center, clockwise from the top left, on the 3 x 3 square, codes over 256. "
        "Every row is a test result, so choosing among them is choosing on the test set."
    )
    return study
