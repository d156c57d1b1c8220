# shellcheck shell=bash
# Sourced by every script in this folder.
SCRIPTS=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
NODE_DIR=${USHER_NODE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/usher-e2e}
# Each node is a cluster of its own. Its number gives it its folder and its addresses.
NODE=${USHER_NODE:-0}
export SCRIPTS USHER_NODE_DIR=$NODE_DIR STATE=$NODE_DIR/state-$NODE NODE_IP=10.200.$NODE.1 POD_RANGE=10.244.$NODE.0/24
export PATH=$NODE_DIR/tools/bin:$PATH:/usr/sbin KUBECONFIG=$STATE/super-admin.conf KUBECACHEDIR=$STATE/kubectl
export CONTAINERD_ADDRESS=/run/containerd/containerd.sock CONTAINERD_NAMESPACE=k8s.io

fail() {
  echo "local node: $*" >&2
  exit 1
}

# within SECONDS COMMAND...: repeats the command until it succeeds.
within() {
  local end=$((SECONDS + $1))
  shift
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < end)) || fail "timed out: $*"
    sleep 0.5
  done
}

# Prints the node's PID 1, unless that number now belongs to another process.
node_pid() {
  local pid namespace
  [ -e "$STATE/pid" ] && read -r pid namespace <"$STATE/pid" &&
    [ "$(readlink "/proc/$pid/ns/pid")" = "$namespace" ] && echo "$pid"
}
