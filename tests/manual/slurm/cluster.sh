#!/usr/bin/env bash
# Starts a Slurm cluster of one node with four fake GPUs, runs a command in it, and stops it.
#   sudo tests/manual/slurm/cluster.sh COMMAND...
# It needs Debian's slurmctld, slurmd, slurm-client, munge and iproute2. In its own network and process
# namespaces, it can reach only loopback, and no process outlives it.
set -euo pipefail
[[ $$ == 1 ]] || exec unshare --net --uts --pid --fork --kill-child --mount-proc "$0" "$@"

hostname localhost
ip link set lo up
ip addr add 127.0.0.2/8 dev lo # Without a second address, Slurm cannot resolve host names.
state=$(mktemp -d) && chmod 755 "$state" && mkdir "$state/spool"
trap 'rm -rf "$state"' EXIT
for gpu in 0 1 2 3; do mknod "$state/gpu$gpu" c 1 3; done
echo "Name=gpu File=$state/gpu[0-3] Flags=nvidia_gpu_env" >"$state/gres.conf"
export SLURM_CONF=$state/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$state/munge.socket,cred_expire=10
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=2
GresTypes=gpu
MinJobAge=3600
StateSaveLocation=$state
SlurmdSpoolDir=$state/spool
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
SlurmctldLogFile=$state/slurmctld.log
SlurmdLogFile=$state/slurmd.log
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4 Gres=gpu:4
PartitionName=all Nodes=localhost Default=YES
CONF
(umask 77 && head -c 128 /dev/urandom >"$state/munge.key")
munged --force --key-file="$state/munge.key" --socket="$state/munge.socket" --seed-file="$state/munge.seed" \
    --pid-file="$state/munge.pid" --log-file="$state/munge.log"
slurmctld
slurmd
for _ in {1..30}; do [[ $(sinfo --noheader --format=%t) == idle ]] && break; sleep 1; done
[[ $(sinfo --noheader --format=%t) == idle ]] || { cat "$state"/*.log >&2; exit 1; }
"$@"
