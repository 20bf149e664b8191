#!/usr/bin/env bash
# Creates a virtual environment, installs lbpnet-jax and runs it: on a laptop, under Slurm or on a TPU worker.
#   launch.sh CONFIG [FLAG...]    trains, as in: launch.sh configs/demo.py --workdir=runs/demo
#   launch.sh COMMAND [ARG...]    runs any other lbpnet command
# --platform=cpu|cuda|tpu overrides what is detected. PYTHON names the interpreter, LBPNET_VENV the environment,
# and LBPNET_CUDA=12|13 the build of JAX for GPUs.
set -euo pipefail
exit_with_error() { echo "launch.sh: $*" >&2; exit 1; }

root=$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")" && pwd)
[[ -d $root/lbpnet_jax ]] || root=${SLURM_SUBMIT_DIR:-} # sbatch runs a copy of this file.
[[ -d $root/lbpnet_jax ]] || exit_with_error "cannot find the checkout. Run sbatch from its directory."
case $(uname -sm) in
    "Darwin x86_64") exit_with_error "JAX has no build for Intel Macs. Use Linux, or a Mac with Apple silicon." ;;
    MINGW* | MSYS* | CYGWIN*) exit_with_error "Windows itself is not supported. Use WSL 2." ;;
esac

# TPU_NAME does not indicate a TPU: Google's guides export it on client machines.
if [[ -n ${TPU_ACCELERATOR_TYPE:-} ]] || grep -qsx 0x1ae0 /sys/class/accel/*/device/vendor \
    /sys/bus/pci/drivers/vfio-pci/*/vendor; then platform=tpu
elif [[ -n ${SLURM_JOB_GPUS:-}${SLURM_STEP_GPUS:-}${SLURM_GPUS:-} || ${CUDA_VISIBLE_DEVICES:-} =~ ^([0-9]|GPU|MIG) ]]
then platform=cuda
elif [[ -z ${CUDA_VISIBLE_DEVICES+set} ]] && nvidia-smi -L &>/dev/null; then platform=cuda
else platform=cpu; fi
case ${JAX_PLATFORMS:-} in
    "") ;; cpu*) platform=cpu ;; cuda* | gpu*) platform=cuda ;; tpu*) platform=tpu ;;
    *) exit_with_error "cannot install JAX for JAX_PLATFORMS=$JAX_PLATFORMS." ;;
esac
[[ " $* " =~ \ --platform[=\ ](cpu|cuda|tpu)\  ]] && platform=${BASH_REMATCH[1]}

case ${1:---help} in
    train | prepare | study | predict | evaluate | calibrate | export | serve | compare | cache | -*) ;;
    *) config=$1; [[ -e $config || ! -e $root/$config ]] || config=$root/$config
       [[ $config == *studies/* || -f $root/configs/studies/$config.py ]] && command=study || command=train
       set -- "$command" "--config=$config" "${@:2}" ;;
esac

if [[ ${SLURM_NTASKS:-1} -gt 1 && -z ${SLURM_STEP_NUM_TASKS:-} && ${1:-} =~ ^(train|study|--config) ]]; then
    job=${SLURM_ARRAY_JOB_ID:+${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID} # The array's job id alone would signal every task.
    trap 'scancel --signal=TERM "${job:-$SLURM_JOB_ID}"' TERM INT # srun would turn the signal into SIGKILL.
    srun ${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"} "$root/launch.sh" "$@" &
    while kill -0 $! 2>/dev/null; do wait $! || true; done
    wait $!; exit
fi

# Prints the newest CUDA version that every GPU supports, if any. 13 needs driver 580 and compute capability 7.5.
detect_cuda_version() {
    { nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>/dev/null || true; } |
        LC_ALL=C awk -F', *' '/^[0-9]/ { has_gpu = 1; if ($1 + 0 < 580 || $2 + 0 < 7.5) needs_12 = 1 } END { if (has_gpu) print 13 - needs_12 }'
}
has_cuda_plugin() { compgen -G "$venv/lib/*/site-packages/jax_cuda$1_plugin" >/dev/null; }

# onnxruntime has no build for a Python after 3.14. In the checkout, pyenv reads .python-version.
find_python() {
    for python in ${PYTHON:+"$PYTHON"} python3.14 "${HOME:-}/.local/bin/python3.14" python3; do
        [[ $python == */* ]] || python=$(cd "$root" && pyenv which "$python" 2>/dev/null || echo "$python")
        is_supported_python "$python" && return
        [[ -z ${PYTHON:-} ]] || break
    done
    exit_with_error "needs Python 3.14. Set PYTHON, or get it: pip install uv && python3 -m uv python install 3.14"
}
is_supported_python() { "$1" -c 'import sys; sys.exit(sys.version_info[:2] != (3, 14))' 2>/dev/null; }

venv=${LBPNET_VENV:-$root/.venv}
build=$platform
if [[ $platform == cuda ]]; then
    cuda=${LBPNET_CUDA:-$(has_cuda_plugin 12 || detect_cuda_version)} # CUDA 12 runs wherever 13 does.
    [[ -n $cuda ]] || { has_cuda_plugin 13 && cuda=13; } || cuda=12
    [[ $cuda == 1[23] ]] || exit_with_error "LBPNET_CUDA must be 12 or 13."
    build=cuda$cuda
    has_cuda_plugin "1[!${cuda#1}]" && venv+=-$build # The two builds overwrite each other's libraries.
fi
requirement=$root
constraints=$root/constraints.txt
[[ $build == cpu ]] || requirement+="[$build]"
expected_stamp="$root $(cat "$root/pyproject.toml" "$constraints" | cksum)"
stamp=$venv/installed-$build
is_installed() { [[ -f $stamp && $(<"$stamp") == "$expected_stamp" ]]; }
install_pinned() {
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --constraint "$constraints" "$@" >&2 &
    wait $! || exit_with_error "pip could not install lbpnet-jax."
}
if ! is_installed; then
    [[ ! -e $venv/bin/python ]] || is_supported_python "$venv/bin/python" || exit_with_error "$venv does not use Python 3.14. Delete it."
    find_python
    mkdir -p "$venv" && exec 9>"$venv/install.lock" # Serializes the installation among concurrent tasks.
    "$python" -c 'import fcntl; fcntl.flock(9, fcntl.LOCK_EX)' 2>/dev/null ||
        [[ -z ${SLURM_STEP_NUM_TASKS:-}${SLURM_ARRAY_TASK_ID:-} ]] ||
        exit_with_error "$venv is on a file system without flock. First run once: ./launch.sh --help --platform=$platform"
    if ! is_installed; then
        echo "Installing for $build in $venv. This happens once." >&2
        [[ -x $venv/bin/pip ]] || "$python" -m venv "$venv"
        trap 'kill $! 2>/dev/null; exit 130' INT; trap 'kill $! 2>/dev/null; exit 143' TERM
        install_pinned pip # The pip that Python bundles may predate --build-constraint.
        install_pinned --build-constraint "$constraints" -e "$requirement"
        echo "$expected_stamp" >"$stamp"
    fi
    exec 9>&-
fi
exec "$venv/bin/python" -m lbpnet_jax.main "${@:---help}" "--platform=$platform" # exec: signals reach Python.
