#!/bin/bash
# up.sh [IMAGE.tar...]: starts a one-node cluster in namespaces of its own, below the caller's cgroups.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
. "$(dirname "$0")/settings.sh"
! node_pid >/dev/null || fail "it is already up; stop it with $SCRIPTS/down.sh"
rm -rf "$STATE"
mkdir -p "$STATE"/{log,lib,cni}

while IFS=: read -r _ controller path; do
  controller=${controller#name=}
  dir=/sys/fs/cgroup/${controller:-unified}${path%/}/usher-e2e-$NODE
  mkdir -p "$dir"
  echo "$dir" >>"$STATE/cgroups"
  if [ "$controller" = cpuset ]; then
    for file in cpuset.cpus cpuset.mems; do cat "$dir/../$file" >"$dir/$file"; done
  fi
done </proc/self/cgroup

(
  while read -r dir; do echo $BASHPID >"$dir/cgroup.procs"; done <"$STATE/cgroups"
  exec env -i USHER_NODE_DIR="$NODE_DIR" USHER_NODE="$NODE" PATH=/usr/bin:/usr/sbin \
    setsid unshare --net --mount --pid --cgroup --uts --ipc --fork --kill-child --mount-proc \
    catatonit -- "$SCRIPTS/boot.sh" "$NODE_DIR"/images/*.tar "$@"
) >"$STATE/log/boot.log" 2>&1 </dev/null &
within 10 pgrep -P $!
pid=$(pgrep -P $!)
echo "$pid $(readlink "/proc/$pid/ns/pid")" >"$STATE/pid"

within 300 test -e "$STATE/started" -o ! -e "/proc/$pid/ns/pid"
[ -e "$STATE/started" ] || fail "it did not start: $(tail "$STATE/log/boot.log")"
"$SCRIPTS/enter.sh" kubectl wait --for=condition=Ready node/node-1 --timeout=120s
