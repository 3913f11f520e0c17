#!/usr/bin/env bash
# Switches off each CPU of the comma-separated OFFLINE_CPUS.
# ROOT, if set, is where the machine's file system is mounted.
set -euo pipefail

IFS=, read -ra cpus <<<"${OFFLINE_CPUS:-}"
status=0
for cpu in "${cpus[@]}"; do
  switch="${ROOT:-}/sys/devices/system/cpu/cpu$cpu/online"
  if [[ -f $switch ]]; then
    echo 0 >"$switch"
  else
    echo "CPU $cpu does not exist or cannot be switched off" >&2
    status=1
  fi
done
exit "$status"
