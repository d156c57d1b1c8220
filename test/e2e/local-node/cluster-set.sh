#!/bin/bash
# cluster-set.sh NAME,NAME... COMMAND...: starts a node for each name, runs the command between them, and stops them.
#
# The command runs in the router: a new network namespace through which the nodes' Pods reach each other. It gets a
# kubeconfig context for each name. `sysctl net.ipv4.ip_forward=0` there cuts every link without a word, and leaves the
# API servers in its reach. USHER_LOAD may name a folder of further image archives.
set -euo pipefail
[ -n "${IS_ROUTER:-}" ] || IS_ROUTER=1 exec unshare --net "$0" "$@"
# shellcheck source-path=SCRIPTDIR
. "$(dirname "$0")/settings.sh"
IFS=, read -ra names <<<"${1:?usage: cluster-set.sh NAME,NAME... COMMAND...}"
shift
shopt -s nullglob
started=()
stop() {
  [ -z "${exporter:-}" ] || kill "$exporter" || true
  for number in "${started[@]}"; do USHER_NODE=$number "$SCRIPTS/down.sh"; done
}
trap stop EXIT

ip link set lo up
sysctl -qw net.ipv4.ip_forward=1
export KUBECONFIG=$NODE_DIR/cluster-set.conf
rm -f "$KUBECONFIG"
hosts_files=()
for name in "${names[@]}"; do
  number=$((${#started[@]} + 1))
  state=$NODE_DIR/state-$number
  ! (STATE=$state node_pid >/dev/null) || fail "node $number is already up; stop it with USHER_NODE=$number $SCRIPTS/down.sh"
  started+=("$number")
  USHER_NODE=$number "$SCRIPTS/up.sh" ${USHER_LOAD:+"$USHER_LOAD"/*.tar}

  node=$(STATE=$state node_pid)
  on_node() { nsenter --target "$node" --net "$@"; }
  on_node ip link set eth0p netns $$
  ip link set eth0p name "to-$number" up
  ip address add "10.200.$number.254/24" dev "to-$number"
  ip route add "10.244.$number.0/24" via "10.200.$number.1"
  on_node ip route add 10.244.0.0/16 via "10.200.$number.254"

  # The kubeconfigs of all nodes use the same names.
  sed -e "s/kubernetes-super-admin@kubernetes\|kubernetes-super-admin\|kubernetes$/$name/" "$state/super-admin.conf" >"$state/named.conf"
  KUBECONFIG=$KUBECONFIG:$state/named.conf kubectl config view --flatten >"$state/merged.conf"
  install -m 600 "$state/merged.conf" "$KUBECONFIG"
  hosts_files+=("$state/exported.hosts")
done

node "$SCRIPTS/../cluster-set/exporter.js" "$(IFS=,; echo "${names[*]}")" "${hosts_files[@]}" &
exporter=$!
"$@"
