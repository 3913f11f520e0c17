#!/usr/bin/env bash
# On cgroup v1, confines the system's services to the CPUs that systemd was booted on, and stops the kernel from
# balancing load across all CPUs, so that CRI-O can turn balancing off for a single pod.
# ROOT, if set, is where the machine's file system is mounted.
set -euo pipefail
shopt -s nullglob

cgroups="${ROOT:-}/sys/fs/cgroup"
top="$cgroups/cpuset"
if [[ ! -f $top/cpuset.cpus ]]; then
  echo "the node does not run cgroup v1; nothing to do"
  exit 0
fi

# Usage: make_cpuset SLICE CPUS BALANCE
make_cpuset() {
  mkdir -p "$top/$1"
  cat "$top/cpuset.mems" >"$top/$1/cpuset.mems"
  echo "$2" >"$top/$1/cpuset.cpus"
  echo "$3" >"$top/$1/cpuset.sched_load_balance"
}

# Usage: move_processes SLICE FILE...
move_processes() {
  local slice=$1 list pid
  shift
  for list in "$@"; do
    for pid in $(<"$list"); do
      # Kernel threads cannot move, and a process may have ended since the list was read.
      echo "$pid" 2>/dev/null >>"$top/$slice/cgroup.procs" || true
    done
  done
}

housekeeping=$(awk '$1 == "Cpus_allowed_list:" { print $2 }' "${ROOT:-}/proc/1/status")
make_cpuset system.slice "$housekeeping" 1
make_cpuset machine.slice "$housekeeping" 1
# Open vSwitch may use any CPU that no pod holds; OVN-Kubernetes keeps its affinity up to date.
make_cpuset ovs.slice "$(<"$top/cpuset.cpus")" 0

move_processes system.slice "$top/cgroup.procs"
move_processes ovs.slice "$cgroups"/systemd/ovs.slice/*/cgroup.procs
echo 0 >"$top/cpuset.sched_load_balance"
