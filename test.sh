#!/usr/bin/env bash
# Installs lbpnet-jax with its development tools and runs the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"
venv=${LBPNET_VENV:-.venv}

exit_with_error() { echo "test.sh: $*" >&2; exit 1; }
# onnxruntime has no build for a later version.
is_supported_python() { "$1" -c 'import sys; sys.exit(sys.version_info[:2] != (3, 14))' 2>/dev/null; }
install_pinned() {
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --constraint constraints.txt "$@"
}

if [[ -e $venv/bin/python ]]; then
    is_supported_python "$venv/bin/python" || exit_with_error "$venv does not use Python 3.14. Delete it, or set LBPNET_VENV."
fi
if [[ ! -x $venv/bin/pip ]]; then
    python=${PYTHON:-python3.14}
    is_supported_python "$python" || exit_with_error "needs Python 3.14, but $python is missing or another version. Set PYTHON."
    "$python" -m venv "$venv"
fi
install_pinned pip # The pip that Python bundles may predate --build-constraint.
install_pinned --build-constraint constraints.txt -e ".[dev]"
unset PYTHONDONTWRITEBYTECODE # Cached bytecode speeds up the tests' subprocesses.
# Without reordering, the short unit tests run last and keep every worker busy until the end.
exec "$venv/bin/python" -m pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile --no-loadscope-reorder "$@"
