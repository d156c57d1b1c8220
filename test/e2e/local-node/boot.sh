#!/bin/bash
# boot.sh IMAGE.tar...: the node itself. Only up.sh starts it, inside the new namespaces.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
. "$(dirname "$0")/settings.sh"
((PPID == 1 && $$ < 10)) || fail "boot.sh must run in a new PID namespace"
hostname node-1
mount -t tmpfs tmpfs /run; mount --bind "$STATE/lib" /var/lib; mount --bind "$STATE/log" /var/log
# In a cgroup namespace, a fresh mount shows only our sub-cgroup, as its root.
mount -t tmpfs tmpfs /sys; mount -t sysfs -o ro sysfs /sys 2>/dev/null || { mount -t sysfs sysfs /sys; mount -o remount,bind,ro /sys; }
mount -t tmpfs tmpfs /sys/fs/cgroup
while IFS=: read -r _ name _; do
  [ -n "$name" ] || continue
  dir=/sys/fs/cgroup/${name#name=}; mkdir "$dir"
  mount -t cgroup -o "$([[ $name = name=* ]] && echo none,)$name" cgroup "$dir"
  [[ ,$name, != *,cpu,* ]] || CPU=$dir
done </proc/self/cgroup
# Machine-wide sysctls are read-only here, and the kubelet sees plain files with the values it wants.
for d in vm kernel fs; do mount --bind -o ro "/proc/sys/$d" "/proc/sys/$d"; done
for s in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  f=$(mktemp -p /run); echo "${s#*=}" >"$f"; mount --bind "$f" "/proc/sys/${s%=*}"
done
mount --make-rshared /
# Both ends of the veth stay here, unless cluster-set.sh takes one. There is no default route.
ip link set lo up; ip link add eth0 type veth peer name eth0p; ip addr add "$NODE_IP/24" dev eth0
ip link set eth0 up; ip link set eth0p up; ip route add 10.96.0.0/16 dev eth0
sysctl -qw net.ipv4.ip_forward=1 net.bridge.bridge-nf-call-iptables=1

cd "$STATE"
PKI=$STATE/pki
: >resolv.conf
cat >kubeadm.yaml <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: $NODE_IP}
nodeRegistration: {name: node-1, criSocket: "unix://$CONTAINERD_ADDRESS"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: $(kubeadm version -o short)
certificatesDir: $PKI
encryptionAlgorithm: ECDSA-P256
networking: {serviceSubnet: 10.96.0.0/16}
END
kubeadm init phase certs all --config kubeadm.yaml
kubeadm init phase kubeconfig all --config kubeadm.yaml --kubeconfig-dir "$STATE"
cat >containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs", "io.containerd.snapshotter.v1.btrfs", "io.containerd.snapshotter.v1.zfs"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
restrict_oom_score_adj = true # lower scores need CAP_SYS_RESOURCE
disable_apparmor = true
cni = { bin_dir = "/usr/lib/cni", conf_dir = "$STATE/cni" }
END
cat >cni/10.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [
  {"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true, "ipam": {"type": "host-local", "subnet": "$POD_RANGE"}},
  {"type": "portmap", "capabilities": {"portMappings": true}}]}
END
cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {x509: {clientCAFile: $PKI/ca.crt}}
cgroupDriver: cgroupfs
clusterDNS: [$NODE_IP]
clusterDomain: cluster.local
resolvConf: $STATE/resolv.conf
volumePluginDir: /var/lib/kubelet/volume-plugins
oomScoreAdj: 0
maxOpenFiles: $(ulimit -Hn)
evictionHard: {memory.available: 100Mi}
imageGCHighThresholdPercent: 100
END
cat >proxy.yaml <<END
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clientConnection: {kubeconfig: $KUBECONFIG}
mode: iptables
clusterCIDR: $POD_RANGE
oomScoreAdj: 0
conntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
END
cat >Corefile <<END
.:53 {
  bind $NODE_IP
  errors
  cache 30
  kubernetes cluster.local {
    kubeconfig $KUBECONFIG kubernetes-super-admin@kubernetes
    ttl 30
  }
}
clusterset.local:53 {
  bind $NODE_IP
  errors
  cache 30
  hosts $STATE/exported.hosts {
    ttl 30
    reload 1s
    fallthrough
  }
  file $STATE/empty.zone
}
END
: >exported.hosts
echo 'clusterset.local. 30 IN SOA ns.clusterset.local. admin.clusterset.local. 1 60 60 60 30' >empty.zone
start() { "$@" >"log/$(basename "$1").log" 2>&1 & }
# What is started next shares one CPU weight. In the root cgroup each thread has its own, and starting containers starves all Pods.
cpu_group() { mkdir -p "$CPU/$1"; echo $$ >"$CPU/$1/cgroup.procs"; }
cpu_group system
start containerd --config containerd.toml
cpu_group control-plane
start etcd --data-dir etcd --unsafe-no-fsync
# A test causes an outage by creating api-server.down and killing the process in api-server.pid.
api_server() {
  for _ in $(seq 100); do
    while [ -e api-server.down ]; do sleep 0.2; done
    kube-apiserver "$@" &
    echo $! >api-server.pid
    wait $! || true
  done
}
start api_server --etcd-servers=http://127.0.0.1:2379 --advertise-address="$NODE_IP" --service-cluster-ip-range=10.96.0.0/16 \
  --authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction --client-ca-file="$PKI/ca.crt" \
  --tls-cert-file="$PKI/apiserver.crt" --tls-private-key-file="$PKI/apiserver.key" \
  --service-account-issuer=https://kubernetes.default.svc.cluster.local --service-account-key-file="$PKI/sa.pub" --service-account-signing-key-file="$PKI/sa.key" \
  --kubelet-client-certificate="$PKI/apiserver-kubelet-client.crt" --kubelet-client-key="$PKI/apiserver-kubelet-client.key" --kubelet-preferred-address-types=InternalIP \
  --requestheader-client-ca-file="$PKI/front-proxy-ca.crt" --requestheader-allowed-names=front-proxy-client --requestheader-username-headers=X-Remote-User \
  --requestheader-group-headers=X-Remote-Group --requestheader-extra-headers-prefix=X-Remote-Extra- \
  --proxy-client-cert-file="$PKI/front-proxy-client.crt" --proxy-client-key-file="$PKI/front-proxy-client.key"
within 60 ctr version; for image in "$@"; do ctr images import "$image"; done
within 120 kubectl get --raw /readyz
kubectl create clusterrolebinding kubelet-api --clusterrole=system:kubelet-api-admin --user=kube-apiserver-kubelet-client
start kube-controller-manager --kubeconfig=controller-manager.conf --leader-elect=false --secure-port=0 --use-service-account-credentials \
  --root-ca-file="$PKI/ca.crt" --service-account-private-key-file="$PKI/sa.key"
start kube-scheduler --kubeconfig=scheduler.conf --leader-elect=false --secure-port=0
cpu_group system
start kubelet --config=kubelet.yaml --kubeconfig=kubelet.conf --node-ip="$NODE_IP"
within 60 kubectl get node node-1
start kube-proxy --config=proxy.yaml
start coredns -conf Corefile
touch started; wait
