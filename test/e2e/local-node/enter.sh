#!/bin/bash
# enter.sh [COMMAND...]: runs on the node, with kubectl, helm and ctr set up.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
. "$(dirname "$0")/settings.sh"
pid=$(node_pid) || fail "it is not up"
exec nsenter --target "$pid" --net --mount --pid --uts --ipc --wdns="$PWD" "${@:-bash}"
