"""Static checks of the Markdown pages."""

import re

import pytest

from lbpnet_jax.config_schema import format_field_table
from tests.helpers.paths import REPOSITORY_ROOT

pytestmark = pytest.mark.unit

PAGES = sorted([*REPOSITORY_ROOT.glob("*.md"), *REPOSITORY_ROOT.glob("docs/*.md")])


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]


def test_field_table_matches_the_schema():
    assert format_field_table() in (REPOSITORY_ROOT / "docs/configuration.md").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_referenced_source_files_exist(page):
    paths = re.findall(r"`((?:\w+/)+\w+\.(?:py|sh))`", page.read_text())
    roots = (REPOSITORY_ROOT, REPOSITORY_ROOT / "lbpnet_jax")
    assert [path for path in paths if not any((root / path).exists() for root in roots)] == []
