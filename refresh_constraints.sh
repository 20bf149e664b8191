#!/usr/bin/env bash
# Rewrites constraints.txt with the latest compatible versions, for every extra and platform.
# Needs the environment that test.sh creates. Run test.sh again before committing the result.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"
uv=${LBPNET_VENV:-.venv}/bin/uv
[[ -x $uv ]] || { echo "refresh_constraints.sh: $uv does not exist. Run ./test.sh first." >&2; exit 1; }

# libtpu is excluded because each release of jax pins it. A constraint installs nothing, so it needs no marker.
pins=$("$uv" pip compile pyproject.toml --all-extras --universal --python-version "$(<.python-version)" \
    --excludes <(echo libtpu) --upgrade --no-header --no-annotate --no-progress | sed 's/ *;.*//')
duplicates=$(cut -d= -f1 <<<"$pins" | uniq -d | xargs)
[[ -z $duplicates ]] || { echo "refresh_constraints.sh: platforms need different versions of: $duplicates" >&2; exit 1; }
echo "$pins" >constraints.txt
