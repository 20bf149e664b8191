import pytest

from lbpnet_jax.models.pretrained.sources import WEIGHTS
from tests.helpers.paths import REPOSITORY_ROOT

pytestmark = pytest.mark.unit


def test_docs_list_every_download_url():
    page = (REPOSITORY_ROOT / "docs/weights.md").read_text()
    assert [key for key, source in WEIGHTS.items() if source.url not in page] == []
