"""Executes the notebook in a Jupyter kernel, and checks the citation file."""

import re

import nbclient
import nbformat
import pytest
from jupyter_client import AsyncKernelManager

import lbpnet_jax
from tests.helpers.paths import REPOSITORY_ROOT

pytestmark = pytest.mark.integration


@pytest.fixture
def notebook():
    return nbformat.read(REPOSITORY_ROOT / "notebooks/nlbpnet.ipynb", as_version=4)


def test_notebook_is_stored_without_outputs(notebook):
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


def test_notebook_trains_with_vmapped_seeds(notebook, tmp_path, monkeypatch):
    for variable in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(variable, str(tmp_path))
    client = nbclient.NotebookClient(notebook, km=AsyncKernelManager(transport="ipc"), timeout=600)
    client.execute(cleanup_kc=True)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    text = "".join(output.get("text", "") for output in outputs)
    assert float(re.search(r"Over 3 seeds: .* AUC ([\d.]+)", text)[1]) > 0.9
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 3


def test_citation_file_has_the_package_version():
    assert f"\nversion: {lbpnet_jax.__version__}\n" in (REPOSITORY_ROOT / "CITATION.cff").read_text()
