#!/usr/bin/env bash
# Lifts the bans that CRI-O placed for pods of the previous boot, so that irqbalance starts with every CPU.
# ROOT, if set, is where the machine's file system is mounted.
set -euo pipefail

settings="${ROOT:-}/etc/sysconfig/irqbalance"
if [[ ! -f $settings ]]; then
  exit 0
fi
sed -i '/^[[:space:]]*IRQBALANCE_BANNED_CPUS=/d' "$settings"
if [[ -n $(tail -c 1 "$settings") ]]; then
  echo >>"$settings"
fi
echo 'IRQBALANCE_BANNED_CPUS=0' >>"$settings"

# CRI-O restores the mask from this file when it starts.
saved="${ROOT:-}/etc/sysconfig/orig_irq_banned_cpus"
if [[ -f $saved ]]; then
  echo 0 >"$saved"
fi
