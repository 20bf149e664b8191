import numpy as np
import pytest

from lbpnet_jax.data.records import Record
from lbpnet_jax.face.source_fusion import list_sources_with_real_attacks, select_weight_across_sources

pytestmark = pytest.mark.unit

RECORDS = [Record(str(index), live=index % 2 == 0, source=str(index // 1000)) for index in range(3000)]
TARGETS = np.where([record.live for record in RECORDS], 1.0, -1.0)
CAMERA_SHIFTS = np.repeat([-20.0, 0.0, 20.0], 1000)


@pytest.mark.parametrize(
    ("pretrained_signal", "probe_signal", "expected"), [(1, 0, 0.5), (1, 1, 1), (0, 1, 2)]
)
def test_fusion_weight_favors_more_accurate_logit_despite_camera_shifts(
    pretrained_signal, probe_signal, expected
):
    noise = np.random.default_rng(0).normal(size=(2, len(RECORDS)))
    pretrained_logits = pretrained_signal * TARGETS + noise[0]
    probe_logits = probe_signal * TARGETS + noise[1] + CAMERA_SHIFTS
    assert select_weight_across_sources(pretrained_logits, probe_logits, RECORDS) == expected


def test_simulated_attacks_do_not_qualify_source_for_fusion():
    simulated = [Record("a", True, source="new"), Record("a print", False, source="new", original_path="a")]
    assert list_sources_with_real_attacks([*RECORDS, *simulated]) == ["0", "1", "2"]
