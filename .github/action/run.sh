#!/usr/bin/env bash
# Runs $SCENARIOS with $OPTIONS, writes the reports to $REPORTS, and copies the output to the job's summary.
set -euo pipefail

# Each line is one argument, so a path may have spaces and no shell reads it.
lines() {
  tr -d '\r' <<<"$1" | sed '/^$/d'
}
mapfile -t flags < <(lines "$OPTIONS")
mapfile -t paths < <(lines "$SCENARIOS")

log=$(mktemp -p "$RUNNER_TEMP")
status=0
kubestage run "--out=$REPORTS" "${flags[@]}" -- "${paths[@]}" 2>&1 | tee "$log" || status=$?

# Indented, Markdown shows the text as it is. GitHub drops a summary of over 1 MiB, and the result is at the end.
{
  printf '### kubestage\n\n'
  tail --bytes=200000 "$log" | sed 's/^/    /'
} >>"$GITHUB_STEP_SUMMARY"
exit "$status"
