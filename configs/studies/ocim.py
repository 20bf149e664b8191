"""The OCIM cross-dataset protocol: train on three of four face data sets, and test on the fourth.

lbpnet study --config=ocim --config.data.source=OULU-NPU,CASIA-FASD,Replay-Attack,MSU-MFSD

The directories may have any names and any order. Every video of each data set is used, whatever its split.
"""

from lbpnet_jax.data.dataset_readers import casia_fasd, msu_mfsd, oulu_npu, replay_attack
from lbpnet_jax.data.datasets.registry import open_labeled_dataset
from lbpnet_jax.data.readers.source_names import resolve_named_sources
from lbpnet_jax.errors import UserError
from lbpnet_jax.workflows.grid import Row, Run, base_study

INITIALS = {oulu_npu.NAME: "O", casia_fasd.NAME: "C", replay_attack.NAME: "I", msu_mfsd.NAME: "M"}
# The label of each row, by the initial of its test set, as papers print and order them.
LABELS = {"M": "O&C&I to M", "C": "O&M&I to C", "I": "O&C&M to I", "O": "I&C&M to O"}


def identify_sources(source):
    """Return each source's name by the initial of its data set."""
    paths = resolve_named_sources(source) if source else {}
    dataset_names = {name: open_labeled_dataset(path).name for name, path in paths.items()}
    if sorted(dataset_names.values()) != sorted(INITIALS):
        actual = ", ".join(f"{name} ({dataset_name})" for name, dataset_name in dataset_names.items())
        raise UserError(
            f"ocim needs the root directories of {', '.join(INITIALS)}, as in --config.data.source=A,B,C,D. "
            f"Got: {actual or 'no source'}. For other data, use --config=face_cross."
        )
    return {INITIALS[dataset_name]: name for name, dataset_name in dataset_names.items()}


def generate_rows(study):
    source_names = identify_sources(study.data.source)
    for initial, label in LABELS.items():
        changes = {
            "data.name": "folder",
            "protocol.name": "leave_source_out",
            "protocol.source": source_names[initial],
        }
        yield Row(label, Run(f"to_{initial}", study.run_config, changes))


def get_config():
    study = base_study("OCIM: cross-dataset evaluation by clip", generate_rows)
    study.run_config = "face"
    study.columns = ("clips.hter", "clips.eer", "clips.auc")
    study.mean_row = True
    study.note = (
        "HTER uses a threshold from the training data sets. Papers that follow SSDG's code choose the "
        "threshold on the test set, so compare their HTER with EER here."
    )
    return study
