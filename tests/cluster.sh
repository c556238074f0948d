#!/usr/bin/env bash
# A real one-node Kubernetes cluster and an image registry, for tests/src/cluster.rs. The node has the network of the
# test bed that this is started in, and namespaces of its own for the rest.
#
# usage: cluster.sh PROGRAMS CACHE DIRECTORY
#
# It puts a kubeconfig for each user in DIRECTORY, and prints `ready`. It then takes the orders `stop NAME` and
# `start NAME` on standard input, and at the end of that it removes all but the images in CACHE.
set -euo pipefail
programs=$1 cache=$2 directory=$3
node=10.10.0.1
PATH=$programs:$PATH

# Prints the directory of this process's cgroup in each hierarchy. With cgroup v2 only the root can hand out controllers.
own_cgroups() {
    if [ -e /sys/fs/cgroup/cgroup.controllers ]; then echo /sys/fs/cgroup && return; fi
    sed -n 's,^[1-9][0-9]*:\(name=\)\?\([^:]*\):,/sys/fs/cgroup/\2,p' /proc/self/cgroup
}

# Runs this script again as PID 1 of new namespaces, below cgroups of its own.
run_in_namespaces() {
    local parent cgroups=() status=0
    # Only the machine's own network namespace has this setting.
    [ ! -e /proc/sys/net/core/netdev_max_backlog ] || { echo "this is the machine's own network" >&2 && exit 1; }
    mkdir -p "$cache" "$directory"
    exec 9>"$cache.lock"
    flock 9
    # Each new yolo-init leaves a layer behind.
    if [ "$(du -sm "$cache" | cut -f1)" -gt 6000 ]; then rm -rf "${cache:?}"/*; fi
    for parent in $(own_cgroups); do
        cgroups+=("$parent/yolo-cluster-$$")
        mkdir "${cgroups[-1]}"
        if [[ $parent == */cpuset* ]]; then cp "$parent"/cpuset.{cpus,mems} "${cgroups[-1]}"; fi
    done
    (
        for cgroup in "${cgroups[@]}"; do echo $BASHPID >"$cgroup/cgroup.procs"; done
        exec unshare --cgroup --ipc --mount --uts --pid --fork --kill-child --mount-proc "$0" "$programs" "$cache" "$directory"
    ) || status=$?
    find "${cgroups[@]}" -depth -type d -delete
    rm -rf "$cache/volumes" "$cache/kubelet" "$directory"
    exit $status
}

make_mounts() {
    local hierarchy options setting
    if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
        umount /sys/fs/cgroup
        mount -t cgroup2 none /sys/fs/cgroup
        mkdir /sys/fs/cgroup/node
        echo 1 >/sys/fs/cgroup/node/cgroup.procs
    else
        mount -t tmpfs none /sys/fs/cgroup
        while IFS=: read -r _ options _; do
            hierarchy=/sys/fs/cgroup/${options#name=}
            mkdir "$hierarchy"
            mount -t cgroup -o "${options/name=/none,name=}" none "$hierarchy"
        done < <(grep -v ^0: /proc/self/cgroup)
    fi

    # The kubelet would change these settings of the whole machine, so it finds them as it wants them.
    mount --bind /proc/sys/net /proc/sys/net
    mount --rbind /proc/sys /proc/sys
    mount -o remount,bind,ro /proc/sys
    for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
        kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
        echo "${setting#*=}" >"setting-${setting//\//-}"
        mount --bind -o ro "setting-${setting//\//-}" "/proc/sys/${setting%=*}"
    done
    mount --bind /dev/null /dev/kmsg

    rm -rf "$cache/volumes" "$cache/kubelet"
    mkdir -p "$cache"/{volumes,kubelet}
    mount -t tmpfs none /var/lib
    mount -t tmpfs none /var/log
    mkdir /var/lib/kubelet
    mount --bind "$cache/kubelet" /var/lib/kubelet
    # The controller manager's own provisioner makes its volumes in /tmp.
    mount --bind "$cache/volumes" /tmp
    mkdir -p /run/containerd /run/netns
    mount -t tmpfs none /run/containerd
    mount -t tmpfs none /run/netns
    mount --make-rshared /
}

make_network() {
    hostname node
    ip link add node type veth peer name outside
    ip address add $node/24 dev node
    ip link set node up
    ip link set outside up
    # Nothing is at the other end. The route lets the node send to a Service's address.
    ip route add 10.96.0.0/16 dev node
    sysctl -q net.ipv4.ip_forward=1
    mkdir cni
    cat >cni/pods.conflist <<END
{ "cniVersion": "1.0.0", "name": "pods", "plugins": [
  { "type": "ptp", "ipam": { "type": "host-local", "subnet": "10.244.0.0/24", "routes": [{ "dst": "0.0.0.0/0" }] } } ] }
END
}

make_settings() {
    local user
    openssl ecparam -name prime256v1 -genkey -noout -out key.pem
    openssl req -x509 -key key.pem -subj /CN=cluster -addext "subjectAltName=IP:$node" -out certificate.pem
    for user in admin alice bob; do
        echo "made-up-for-$user,$user,$user,$([ $user = admin ] && echo system:masters || echo people)" >>tokens.csv
        cat >$user.kubeconfig <<END
clusters: [{ name: test, cluster: { server: "https://$node:6443", certificate-authority: $PWD/certificate.pem } }]
users: [{ name: $user, user: { token: made-up-for-$user } }]
contexts: [{ name: test, context: { cluster: test, user: $user } }]
current-context: test
END
    done
    cat >containerd.toml <<END
version = 2
root = "$cache/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
restrict_oom_score_adj = true
cni = { bin_dir = "$programs", conf_dir = "$PWD/cni" }
END
    sed 's/^disabled_plugins = \[/&"io.containerd.grpc.v1.cri", /' containerd.toml >containerd-alone.toml
    cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: { anonymous: { enabled: true }, webhook: { enabled: false } }
authorization: { mode: AlwaysAllow }
tlsCertFile: $PWD/certificate.pem
tlsPrivateKeyFile: $PWD/key.pem
clusterDomain: cluster.local
clusterDNS: [10.96.0.10]
failSwapOn: false
oomScoreAdj: 0
evictionHard: { nodefs.available: 0%, imagefs.available: 0% }
imageGCHighThresholdPercent: 100
volumePluginDir: /var/lib/kubelet/volume-plugins
END
    cat >registry.yaml <<END
version: 0.1
storage: { filesystem: { rootdirectory: $cache/registry } }
http: { addr: "127.0.0.1:5000" }
END
}

# Removes the containers of the last run, and makes the image that holds a Pod's namespaces.
prepare_images() {
    start containerd-alone
    until ctr version &>/dev/null; do sleep 0.05; done
    ctr -n k8s.io containers list --quiet | xargs --no-run-if-empty ctr -n k8s.io containers delete
    mkdir pause
    echo 'int pause(void); void _exit(int); void *signal(int, void (*)(int));
          int main(void) { signal(15, _exit); for (;;) pause(); }' | cc -w -static -x c -o pause/pause -
    tar -C pause --mtime=@0 -cf pause/layer.tar pause
    printf '{"architecture": "%s", "os": "linux", "config": {"Entrypoint": ["/pause"]},
             "rootfs": {"type": "layers", "diff_ids": ["sha256:%.64s"]}}' \
        "$(dpkg --print-architecture)" "$(sha256sum pause/layer.tar)" >pause/config.json
    echo '[{"Config": "config.json", "RepoTags": ["localhost/pause:1"], "Layers": ["layer.tar"]}]' >pause/manifest.json
    tar -C pause -c manifest.json config.json layer.tar | ctr -n k8s.io images import - >/dev/null
    stop containerd-alone
}

start() {
    local command
    case $1 in
    containerd*) command=(containerd --config "$1.toml") ;;
    registry) command=(docker-registry serve registry.yaml) ;;
    etcd) command=(etcd --data-dir /var/lib/etcd --unsafe-no-fsync) ;;
    apiserver)
        command=(kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address "$node"
            --tls-cert-file certificate.pem --tls-private-key-file key.pem --token-auth-file tokens.csv
            --authorization-mode RBAC --service-cluster-ip-range 10.96.0.0/16 --kubelet-preferred-address-types InternalIP
            --service-account-issuer https://cluster.example --service-account-key-file key.pem
            --service-account-signing-key-file key.pem)
        ;;
    controllers)
        command=(kube-controller-manager --kubeconfig admin.kubeconfig --leader-elect=false --secure-port 0
            --root-ca-file certificate.pem --enable-hostpath-provisioner --flex-volume-plugin-dir /var/lib/volume-plugins)
        ;;
    scheduler) command=(kube-scheduler --kubeconfig admin.kubeconfig --leader-elect=false --secure-port 0) ;;
    kubelet) command=(kubelet --kubeconfig admin.kubeconfig --config kubelet.yaml --node-ip "$node") ;;
    proxy)
        command=(kube-proxy --kubeconfig admin.kubeconfig --proxy-mode nftables --oom-score-adj 0 --conntrack-max-per-core 0
            --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0)
        ;;
    esac
    "${command[@]}" </dev/null &>>"$1.log" &
    echo $! >"$1.pid"
}

stop() {
    local pid
    read -r pid <"$1.pid"
    { kill -KILL "$pid" && wait "$pid"; } 2>/dev/null || true
}

# Runs kubectl as the administrator, until that succeeds.
await() {
    until kubectl --kubeconfig admin.kubeconfig --cache-dir kubectl-cache "$@" &>await.log; do
        [ $SECONDS -lt 180 ] || { tail ./*.log >&2 && exit 1; }
        sleep 0.3
    done
}

[ $$ = 1 ] || run_in_namespaces
cd "$directory"
make_mounts
make_network
make_settings
for name in etcd apiserver registry; do start $name; done
prepare_images
start containerd
await get --raw /readyz
for name in controllers scheduler kubelet proxy; do start $name; done
cat >storage.yaml <<END
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: { name: standard, annotations: { storageclass.kubernetes.io/is-default-class: "true" } }
provisioner: kubernetes.io/host-path
END
await create --validate=false --filename storage.yaml
await wait node/node --for condition=Ready
await get serviceaccount default
echo ready
while read -r order name; do
    case $order in start | stop) $order "$name" ;; esac
    echo "done"
done
