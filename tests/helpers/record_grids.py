"""Records without images, for tests of splits."""

from lbpnet_jax.data.records import Record


def create_record_grid(subjects, **fields):
    """Return one live and one spoof record for each of `subjects`."""
    return [
        Record(f"{subject}/{live}/{fields}", live, subject=str(subject), **fields)
        for subject in subjects
        for live in (True, False)
    ]


def collect_values(records, field):
    return {getattr(record, field) for record in records}
