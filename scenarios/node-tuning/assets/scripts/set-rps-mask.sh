#!/usr/bin/env bash
# Usage: set-rps-mask.sh DEVICE MASK
# Steers the packets of each receive queue of a network device to the CPUs of MASK; 0 turns steering off.
# ROOT, if set, is where the machine's file system is mounted.
set -euo pipefail
shopt -s nullglob

device=${1:?a device is required}
mask=${2:?a mask is required}

# A device that was renamed meanwhile has no queues here, and udev reports it again under its new name.
for queue in "${ROOT:-}/sys/class/net/$device"/queues/rx-*/rps_cpus; do
  echo "$mask" >"$queue"
done
