#!/usr/bin/env bash
# Sets aside HUGEPAGES_COUNT huge pages of HUGEPAGES_SIZE kB on NUMA node NUMA_NODE.
# ROOT, if set, is where the machine's file system is mounted.
set -euo pipefail

pool="${ROOT:-}/sys/devices/system/node/node${NUMA_NODE}/hugepages/hugepages-${HUGEPAGES_SIZE}kB/nr_hugepages"
if [[ ! -f $pool ]]; then
  echo "NUMA node $NUMA_NODE has no pool of $HUGEPAGES_SIZE kB pages: $pool is missing" >&2
  exit 1
fi

# The kernel grants what it can find in one piece, and may find more once it has compacted memory.
for _ in {1..60}; do
  echo "$HUGEPAGES_COUNT" >"$pool"
  granted=$(<"$pool")
  if ((granted >= HUGEPAGES_COUNT)); then
    exit 0
  fi
  sleep 1
done
echo "NUMA node $NUMA_NODE granted only $granted of $HUGEPAGES_COUNT pages" >&2
exit 1
