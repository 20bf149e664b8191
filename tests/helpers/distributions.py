"""The project's declared dependencies, and the modules that installed distributions provide."""

import functools
import tomllib
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.helpers.paths import REPOSITORY_ROOT

get_distributions_by_module = functools.cache(metadata.packages_distributions)


def read_project_file(name: str) -> dict:
    return tomllib.loads((REPOSITORY_ROOT / name).read_text())


def find_provided_modules(distribution_names: set[str]) -> set[str]:
    """Return the top-level modules of the distributions with these canonical names."""
    return {
        module
        for module, providers in get_distributions_by_module().items()
        if distribution_names.intersection(map(canonicalize_name, providers))
    }


def find_slim_distributions() -> set[str]:
    """Return the canonical names of the slim install's transitive dependencies, without extras."""
    pending_requirements = read_project_file("slim/pyproject.toml")["project"]["dependencies"]
    distribution_names = set()
    while pending_requirements:
        requirement = Requirement(pending_requirements.pop())
        name = canonicalize_name(requirement.name)
        if name not in distribution_names and (not requirement.marker or requirement.marker.evaluate()):
            distribution_names.add(name)
            pending_requirements += metadata.requires(name) or []
    return distribution_names
