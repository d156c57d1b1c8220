#!/bin/bash
# Ending the namespace's PID 1 ends every process and mount in it.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
. "$(dirname "$0")/settings.sh"
if pid=$(node_pid); then
  kill -KILL "$pid"
  within 60 test ! -e "/proc/$pid"
fi
if [ -e "$STATE/cgroups" ]; then
  while read -r dir; do
    [ ! -d "$dir" ] || within 20 find "$dir" -depth -type d -delete
  done <"$STATE/cgroups"
fi
rm -f "$STATE/pid" "$STATE/cgroups"
