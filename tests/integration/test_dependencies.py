"""Every imported package is declared, and every declared package is pinned in constraints.txt."""

import ast
import re
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from lbpnet_jax.data.codecs.extras import MODULE_BY_EXTRA
from tests.helpers.distributions import find_provided_modules, find_slim_distributions, read_project_file
from tests.helpers.paths import REPOSITORY_ROOT

pytestmark = pytest.mark.integration

CONSTRAINT_LINES = (REPOSITORY_ROOT / "constraints.txt").read_text().splitlines()


def read_requirements(project_file: str, *, runtime_only: bool = False) -> list[Requirement]:
    document = read_project_file(project_file)
    lines = list(document["project"]["dependencies"])
    if not runtime_only:
        lines += document["build-system"]["requires"]
        for extra in document["project"]["optional-dependencies"].values():
            lines += extra
    return [Requirement(line) for line in lines if not line.startswith("lbpnet-jax")]


def find_imported_modules(directory: Path) -> set[str]:
    """Return the top-level third-party modules that the files under `directory` import."""
    names = []
    for path in directory.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.level == 0:
                names.append(node.module)
    return {name.partition(".")[0] for name in names} - {"lbpnet_jax", *sys.stdlib_module_names}


def test_constraints_are_exact_version_pins():
    assert [line for line in CONSTRAINT_LINES if not re.fullmatch(r"[a-z0-9-]+==[0-9][\w.]*", line)] == []


@pytest.mark.parametrize("project_file", ["pyproject.toml", "slim/pyproject.toml"])
def test_every_declared_dependency_is_pinned(project_file):
    versions = dict(line.split("==") for line in CONSTRAINT_LINES)
    for requirement in read_requirements(project_file):
        name = canonicalize_name(requirement.name)
        assert name in versions, "Run ./refresh_constraints.sh"
        assert versions[name] in requirement.specifier, "Run ./refresh_constraints.sh"


@pytest.fixture(scope="module")
def imported_modules():
    return find_imported_modules(REPOSITORY_ROOT / "lbpnet_jax")


def find_undeclared_modules(modules, project_file):
    requirements = read_requirements(project_file, runtime_only=True)
    return modules - find_provided_modules(
        {canonicalize_name(requirement.name) for requirement in requirements}
    )


def test_every_imported_package_is_declared(imported_modules):
    assert not find_undeclared_modules(imported_modules, "pyproject.toml")


def test_slim_install_imports_no_transitive_dependency(imported_modules):
    installed_modules = find_provided_modules(find_slim_distributions())
    assert not find_undeclared_modules(imported_modules & installed_modules, "slim/pyproject.toml")


def test_slim_install_excludes_gpl_codecs():
    assert find_slim_distributions().isdisjoint({"av", "pillow-heif"})


@pytest.mark.parametrize(("extra", "module"), MODULE_BY_EXTRA.items())
def test_slim_extra_provides_its_decoder(extra, module):
    (requirement,) = read_project_file("slim/pyproject.toml")["project"]["optional-dependencies"][extra]
    assert module in find_provided_modules({canonicalize_name(Requirement(requirement).name)})
