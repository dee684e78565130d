#!/bin/bash
# A real one-node Kubernetes for a Debian machine that has root and cgroup v1, but no Docker engine
# and no image registry. It lives in namespaces of its own, and can neither reach nor change the
# network outside. node.py runs this, with two directories: NODE_CACHE lasts, NODE_STATE is one run.
#
#   install          fetch Kubernetes and Helm from conda-forge; make the pause image
#   build TAG DIR    build DIR/Dockerfile on a base image, which is made if need be
#   serve            run an empty cluster until standard input closes; NODE_STATE/ready appears
#   load TAG         put a built image into the running node
#   run COMMAND...   run on the node's network, with kubectl and helm set up
#   clean            remove what serve left behind
set -euo pipefail

cache=$NODE_CACHE
state=$NODE_STATE
name=$(basename "$state")
self=$(realpath "$0")
kubernetes=1.34.3
conda=$cache/conda-$kubernetes
base_image=localhost/ottla-test-base:trixie
node_ip=10.99.0.1
# Not cluster.local, so that nothing can get by with assuming it.
domain=cluster.test
controllers=(cpu cpuacct cpuset devices freezer memory blkio pids systemd)

# Images stay out of the machine's own store, and leave no mount behind.
buildah() {
  TMPDIR=$state command buildah --root "$cache/images" --runroot "$state/buildah" \
    --storage-driver overlay --storage-opt overlay.skip_mount_home=true "$@"
}

install() {
  local emulator="" program
  # conda-forge has these for x86_64 only. Elsewhere they are emulated, and pods still run natively.
  [[ $(uname -m) == x86_64 ]] || emulator="qemu-x86_64-static -L /usr/x86_64-linux-gnu"
  if [[ ! -f $conda/complete ]]; then
    rm -rf "$conda"
    CONDA_OVERRIDE_GLIBC=2.36 CONDA_PKGS_DIRS=$state/downloads HOME=$state \
      micromamba create -y -q -p "$conda" --platform linux-64 \
      -c conda-forge kubernetes-{server,client}=$kubernetes kubernetes-helm coredns
    touch "$conda/complete"
  fi
  mkdir -p "$state/bin"
  for program in kubectl helm coredns kubelet kube-{apiserver,controller-manager,scheduler,proxy}; do
    printf '#!/bin/bash\nexec %s %q "$@"\n' "$emulator" "$conda/bin/$program" >"$state/bin/$program"
    chmod +x "$state/bin/$program"
  done
  [[ -f $cache/pause.tar ]] || make_pause_image
}

make_pause_image() {
  local image
  image=$(buildah from scratch)
  buildah copy -q "$image" /usr/bin/catatonit /pause
  buildah config --entrypoint '["/pause","-P"]' "$image"
  buildah commit -q --rm "$image" "docker-archive:$state/pause.tar:localhost/pause:1"
  mv "$state/pause.tar" "$cache/pause.tar"
}

# Stands in for python:3.13-slim, which cannot be pulled: the same Debian and the same Python.
make_base_image() {
  local image
  debootstrap --variant=minbase \
    --include=python3,python3-venv,python3-dev,python-is-python3,ca-certificates \
    trixie "$state/rootfs"
  rm -f "$state"/rootfs/var/cache/apt/archives/*.deb
  image=$(buildah from scratch)
  buildah add -q "$image" "$state/rootfs" /
  buildah config --env PATH=/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin "$image"
  buildah commit -q --rm "$image" $base_image
  rm -rf "$state/rootfs"
}

build() {
  buildah inspect -t image $base_image >/dev/null 2>&1 || make_base_image
  # pip trusts what this machine trusts.
  printf '[global]\ncert = /run/certs/ca-certificates.crt\n' >"$cache/pip.conf"
  buildah bud --layers --isolation chroot --build-arg BASE=$base_image \
    -v /etc/ssl/certs:/run/certs:ro -v "$cache/pip.conf:/etc/pip.conf:ro" -t "localhost/$1" "$2"
}

load() {
  buildah push -q "localhost/$1" "docker-archive:$state/image.tar:docker.io/library/$1"
  ctr -a "$state/containerd.sock" -n k8s.io images import "$state/image.tar"
  rm "$state/image.tar"
}

run() {
  exec ip netns exec "$name" env PATH="$state/bin:$PATH" KUBECONFIG="$state/kubeconfig" \
    KUBECACHEDIR="$state/kubectl" CONTAINERD_ADDRESS="$state/containerd.sock" "$@"
}

serve() {
  local controller cgroup
  mkdir "$state/log"
  ip netns add "$name"
  # The node nests under the caller's own cgroups, so that pods stay inside the caller's limits.
  for controller in "${controllers[@]}"; do
    cgroup=$(grep -E "[:,](name=)?${controller}[:,]" /proc/self/cgroup | cut -d: -f3)
    cgroup=/sys/fs/cgroup/$controller$cgroup/$name
    mkdir -p "$cgroup"
    echo "$cgroup" >>"$state/cgroups"
    if [[ $controller == cpuset ]]; then
      cat "$cgroup/../cpuset.cpus" >"$cgroup/cpuset.cpus"
      cat "$cgroup/../cpuset.mems" >"$cgroup/cpuset.mems"
    fi
    # On a busy machine, its many processes would otherwise share the CPU time of one.
    [[ $controller != cpu ]] || echo 10240 >"$cgroup/cpu.shares"
    echo $$ >"$cgroup/cgroup.procs"
  done
  # When _node ends, so does its pid namespace, and with that every pod.
  exec ip netns exec "$name" env -i PATH="$state/bin:$PATH" HOME="$state" \
    NODE_CACHE="$cache" NODE_STATE="$state" KUBECONFIG="$state/kubeconfig" \
    unshare --cgroup --mount --pid --uts --fork --mount-proc --kill-child bash "$self" _node
}

clean() {
  local cgroup
  [[ ! -f $state/cgroups ]] || while read -r cgroup; do
    for _ in $(seq 50); do
      [[ -d $cgroup ]] || break
      find "$cgroup" -depth -type d -exec rmdir {} + 2>/dev/null || sleep 0.2
    done
  done <"$state/cgroups"
  [[ ! -e /run/netns/$name ]] || ip netns del "$name"
}

private_mounts() {
  local controller directory setting
  mount -t tmpfs tmpfs /sys/fs/cgroup
  for controller in "${controllers[@]}"; do
    mkdir "/sys/fs/cgroup/$controller"
    mount -t cgroup -o "${controller/systemd/none,name=systemd}" cgroup "/sys/fs/cgroup/$controller"
  done
  mount -t tmpfs tmpfs /run
  mount --make-rshared /run
  for directory in /var/lib/kubelet /var/lib/cni /var/log/pods /var/log/containers; do
    mkdir -p "$directory" "root$directory"
    mount --bind "root$directory" "$directory"
    mount --make-rshared "$directory"
  done
  # The kubelet would write these machine-wide settings; it gets private copies instead.
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    echo "${setting#*=}" >"sysctl.${setting//\//.}"
    mount --bind "sysctl.${setting//\//.}" "/proc/sys/${setting%=*}"
  done
  # An emulated x86 kubelet looks for a clock speed, which Arm does not list.
  { cat /proc/cpuinfo; printf 'cpu MHz\t\t: 2000.000\n'; } >cpuinfo
  mount --bind cpuinfo /proc/cpuinfo
}

private_network() {
  hostname node
  ip link set lo up
  ip link add node0 type bridge
  ip addr add $node_ip/24 dev node0
  ip link set node0 up
  ip route add default dev node0 # A bridge with no ports: Service addresses get a route, nothing gets out.
  sysctl -qw net.ipv4.ip_forward=1 net.bridge.bridge-nf-call-iptables=1
}

write_configuration() {
  local token
  token=$(openssl rand -hex 16)
  echo "$token,admin,admin,system:masters" >tokens.csv
  openssl genrsa -out accounts.key 2048
  # The least that Kubernetes promises a pod: no key identifiers, and only the Service's address.
  openssl req -x509 -newkey rsa:2048 -nodes -keyout ca.key -out ca.crt -days 2 -subj /CN=kubernetes \
    -config /dev/null -addext basicConstraints=critical,CA:TRUE -addext subjectKeyIdentifier=none
  openssl req -x509 -newkey rsa:2048 -nodes -keyout api.key -out api.crt -days 2 -subj /CN=api \
    -config /dev/null -CA ca.crt -CAkey ca.key -addext "subjectAltName=IP:$node_ip,IP:10.96.0.1" \
    -addext authorityKeyIdentifier=none
  : >resolv.conf
  mkdir cni
  cat >kubeconfig <<YAML
apiVersion: v1
kind: Config
clusters: [{name: local, cluster: {server: "https://$node_ip:6443", certificate-authority: $state/ca.crt}}]
users: [{name: admin, user: {token: "$token"}}]
contexts: [{name: local, context: {cluster: local, user: admin}}]
current-context: local
YAML
  cat >cni/pods.conflist <<JSON
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0", "isGateway": true,
 "hairpinMode": true, "ipam": {"type": "host-local", "ranges": [[{"subnet": "10.244.0.0/24"}]],
 "routes": [{"dst": "0.0.0.0/0"}]}}]}
JSON
  # restrict_oom_score_adj and KubeletInUserNamespace do without CAP_SYS_RESOURCE.
  cat >containerd.toml <<TOML
version = 2
root = "$state/containerd"
grpc.address = "$state/containerd.sock"
[plugins."io.containerd.internal.v1.opt"]
path = "$state/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {bin_dir = "/usr/lib/cni", conf_dir = "$state/cni"}
TOML
  cat >kubelet.yaml <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
failSwapOn: false
featureGates: {KubeletInUserNamespace: true}
clusterDNS: [$node_ip]
clusterDomain: $domain
resolvConf: $state/resolv.conf
containerRuntimeEndpoint: unix://$state/containerd.sock
syncFrequency: 5s
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: "0%", imagefs.available: "0%"}
YAML
  cat >Corefile <<COREFILE
$domain:53 {
  bind $node_ip
  kubernetes $domain {
    kubeconfig $state/kubeconfig local
  }
}
COREFILE
}

# There is no provisioner, so a pool stands in. Local volumes honour fsGroup; hostPath ones do not.
storage_manifests() {
  cat <<YAML
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: local, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
provisioner: kubernetes.io/no-provisioner
allowVolumeExpansion: true
YAML
  for number in $(seq 120); do
    mkdir -p "volumes/$number"
    cat <<YAML
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: local-$number}
spec:
  storageClassName: local
  capacity: {storage: 100Gi}
  accessModes: [ReadWriteOnce]
  local: {path: $state/volumes/$number}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: Exists}]}]}}
YAML
  done
}

start() { "$@" </dev/null >"log/$1" 2>&1 & }

await() {
  for _ in $(seq 300); do "$@" >/dev/null 2>&1 && return; sleep 1; done
  return 1
}

_node() {
  cd "$state"
  private_mounts
  private_network
  write_configuration
  ETCD_UNSUPPORTED_ARCH=arm64 start etcd --data-dir etcd --unsafe-no-fsync
  start containerd -c containerd.toml
  # Debian's etcd 3.4 lacks the progress notifications that the watch cache needs.
  start kube-apiserver --etcd-servers=http://127.0.0.1:2379 --watch-cache=false --advertise-address=$node_ip \
    --tls-cert-file=api.crt --tls-private-key-file=api.key --token-auth-file=tokens.csv --authorization-mode=RBAC \
    --service-cluster-ip-range=10.96.0.0/16 --kubelet-preferred-address-types=InternalIP \
    --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key \
    --service-account-issuer=https://kubernetes.default.svc
  await kubectl get --raw /readyz
  await ctr -a containerd.sock version
  ctr -a containerd.sock -n k8s.io images import "$cache/pause.tar"
  start kube-controller-manager --kubeconfig=kubeconfig --leader-elect=false --secure-port=0 \
    --service-account-private-key-file=accounts.key --root-ca-file=ca.crt
  start kube-scheduler --kubeconfig=kubeconfig --leader-elect=false --secure-port=0
  start kubelet --config=kubelet.yaml --kubeconfig=kubeconfig --node-ip=$node_ip
  start kube-proxy --kubeconfig=kubeconfig --proxy-mode=iptables --cluster-cidr=10.244.0.0/24 \
    --conntrack-max-per-core=0 --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0
  start coredns -conf Corefile
  storage_manifests | kubectl create -f -
  await kubectl wait --for=condition=Ready node/node
  await kubectl get serviceaccount default
  # A Ready node says nothing of kube-proxy and DNS.
  await kubectl --server=https://10.96.0.1 --request-timeout=2s get --raw /readyz
  await bash -c ": </dev/tcp/$node_ip/53"
  touch ready
  read -r _ || true
}

"$@"
