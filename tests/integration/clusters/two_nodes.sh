#!/usr/bin/env bash
# two_nodes.sh [--slurm] COMMAND…
#
# Runs COMMAND on node-a, one of two machines that are made of namespaces and joined by a cable. Each has its own
# network, name, process ids and /dev/shm; they share all other files. Neither can reach anything else, and all their
# processes end with this script. Needs root.
set -euo pipefail

if [[ ${1:-} != --inside ]]; then
  exec unshare --net --uts --pid --ipc --fork --kill-child --mount-proc bash "$0" --inside "$@"
fi
shift

wait_for() {
  for _ in {1..600}; do
    "$@" &>/dev/null && return
    sleep 0.1
  done
  echo "two_nodes.sh: gave up waiting for: $*" >&2
  tail -n 20 "$state"/*.log >&2
  exit 99
}

make_nodes() {
  mount -t tmpfs tmpfs /run
  mount -t tmpfs tmpfs /dev/shm
  mkdir "$state"
  printf '127.0.0.1 localhost\n192.0.2.1 node-a\n192.0.2.2 node-b\n' >"$state/hosts"
  mount --bind "$state/hosts" /etc/hosts
  hostname node-a
  unshare --net --uts --pid --ipc --fork --mount-proc \
    sh -c "hostname node-b && mount -t tmpfs tmpfs /dev/shm && touch $state/up && { sleep infinity & wait; }" &
  local holder=$!
  wait_for test -e "$state/up"

  # Stands in for ssh. As after a login, the command gets neither the caller's variables nor its folder.
  cat >"$state/login" <<END
#!/bin/sh
while [ "\${1#-}" != "\$1" ]; do shift; done
shift
exec nsenter --target $holder --net --uts --ipc --mount --pid=/proc/$holder/ns/pid_for_children \\
  env -i HOME=$state PATH=/usr/bin:/bin:/usr/sbin:/sbin sh -c "\$*"
END
  chmod +x "$state/login"
  export PRTE_MCA_plm_ssh_agent=$state/login

  ip link add eth0 type veth peer name eth0 netns "$holder"
  local up='ip link set lo up && ip link set eth0 up && ip address add dev eth0'
  sh -c "$up 192.0.2.1/24"
  "$state/login" node-b "$up 192.0.2.2/24"
}

both_idle() { [[ $(sinfo --noheader --format '%D %t') == "2 idle" ]]; }

start_slurm() {
  export SLURM_CONF=$state/slurm.conf
  cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=node-a
SlurmUser=root
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/%n
SlurmctldPidFile=$state/controller.pid
SlurmdPidFile=$state/%n.pid
SlurmctldLogFile=$state/controller.log
SlurmdLogFile=$state/%n.log
MailProg=/bin/true
TmpFS=/dev/shm
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=node-a,node-b CPUs=2
PartitionName=all Nodes=ALL Default=YES
END
  mkdir /run/munge
  mungekey --create --keyfile "$state/munge.key"
  munged --force --key-file "$state/munge.key" --log-file "$state/munge.log" --seed-file "$state/munge.seed" 2>/dev/null
  slurmctld
  slurmd
  "$state/login" node-b "SLURM_CONF=$SLURM_CONF slurmd"
  wait_for both_idle
}

state=/run/nodes
PATH=$PATH:/usr/sbin:/sbin
make_nodes
if [[ $1 == --slurm ]]; then
  shift
  start_slurm
else
  # As Debian sets a machine up, its own name leads to loopback.
  sed 's/192.0.2.1/127.0.1.1/' "$state/hosts" >"$state/hosts-a"
  sed 's/192.0.2.2/127.0.1.1/' "$state/hosts" >"$state/hosts-b"
  mount --bind "$state/hosts-a" /etc/hosts
  "$state/login" node-b "mount --bind $state/hosts-b /etc/hosts"
fi
"$@"
