#!/bin/bash
# Installs the node's programs from Debian and conda-forge, and builds the Dockerfile's two images without Docker.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
. "$(dirname "$0")/settings.sh"
[ -e /sys/fs/cgroup/memory/memory.stat ] || fail "it needs cgroup v1. Use kind, and pass --context"
# buildah's mounts must not outlive this script.
[ -n "${IN_OWN_MOUNTS:-}" ] || IN_OWN_MOUNTS=1 exec unshare --mount "$0" "$@"
tag=${1:?usage: prepare.sh IMAGE_TAG}
project=$(readlink -f "$SCRIPTS/../../..")
mkdir -p "$NODE_DIR/images"
cd "$NODE_DIR"

packages=(containerd runc buildah containernetworking-plugins iptables nftables conntrack mmdebstrap catatonit iproute2)
if ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
  echo "Installing ${packages[*]}..."
  apt-get update -qq
  # Debian's containerd must never push out Docker's.
  apt-get install -y -qq --no-install-recommends --no-remove "${packages[@]}" >/dev/null
fi

# from_conda FOLDER PACKAGE...
from_conda() {
  local installer
  [ ! -e "$1/bin" ] || return 0
  installer=$(command -v micromamba || command -v mamba || command -v conda) || fail "it needs micromamba, mamba or conda"
  "$installer" create --quiet --yes --prefix "$NODE_DIR/$1" --override-channels --channel conda-forge "${@:2}"
}
# Later kubelets refuse cgroup v1 and Debian's containerd.
from_conda tools kubernetes-server=1.34 kubernetes-client=1.34 kubernetes-helm coredns
# The same etcd as in the other tests. An earlier run's copy would be found first.
rm -f tools/bin/etcd
(cd "$project" && node scripts/install-tools.js etcd)
cp "$(cd "$project" && node -e "import('./scripts/tools.js').then((tools) => console.log(tools.findTool('etcd')))")" tools/bin/etcd

builder() { buildah --root "$NODE_DIR/buildah" --runroot "$NODE_DIR/buildah-run" --storage-driver overlay "$@"; }

# save IMAGE FILE
save() {
  rm -f "images/$2.tar"
  builder push --quiet "$1" "docker-archive:$NODE_DIR/images/$2.tar:$1"
}

if [ ! -e images/pause.tar ]; then
  container=$(builder from scratch)
  builder copy --quiet "$container" "$(readlink -f "$(command -v catatonit)")" /catatonit
  builder config --user 65532:65532 --entrypoint '["/catatonit","-P"]' --cmd '' "$container"
  builder commit --quiet --rm "$container" localhost/pause:1 >/dev/null
  save localhost/pause:1 pause
fi

# Debian with conda-forge's Node stands in for the Dockerfile's base, so that no image registry is needed.
base=$(awk '/^FROM node:/ { print $2; exit }' "$project/Dockerfile")
major=${base//[^0-9]/}
if ! builder inspect --type image "localhost/$base" >/dev/null 2>&1; then
  echo "Building a stand-in for $base..."
  from_conda "node-$major" "nodejs=$major"
  mmdebstrap --quiet --variant=essential --mode=root bookworm debian.tar
  container=$(builder from scratch)
  builder add --quiet "$container" debian.tar /
  root=$(builder mount "$container")
  cp -a "node-$major"/{bin,lib} "$root/usr/local/"
  find "$root/usr/local" -name '*.a' -delete
  echo 'node:x:1000:1000::/home/node:/bin/sh' >>"$root/etc/passwd"
  # This OpenSSL would look for its settings in the folder that it was installed to.
  builder config --env PATH=/usr/local/bin:/usr/bin:/bin --env OPENSSL_CONF=/dev/null "$container"
  builder commit --quiet --rm "$container" "localhost/$base" >/dev/null
  rm debian.tar
fi

# npm in the build trusts what this machine trusts.
echo cafile=/etc/build-ca.crt >npmrc
for name in usher usher-relay; do
  echo "Building example.com/$name:$tag..."
  builder build --quiet --isolation chroot --layers --pull-never --ulimit "nofile=$(ulimit -Hn)" --ulimit nproc=4096 \
    --volume /etc/ssl/certs/ca-certificates.crt:/etc/build-ca.crt:ro --volume "$NODE_DIR/npmrc:/root/.npmrc:ro" \
    --target "${name#usher-}" --tag "example.com/$name:$tag" "$project" >/dev/null
  save "example.com/$name:$tag" "$name"
done
