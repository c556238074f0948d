#!/bin/bash
# Runs rootless Docker. yolo-init starts this at the first call, as root in the containers' user namespace, with the listening
# socket as standard input. Each stage starts the next in more namespaces.
set -euo pipefail
here=/usr/local/lib/yolo/containers
# The engine's network and the containers' must hide no address of the host's, so they are not the usual ones. In the first,
# .2 is the sandbox's localhost, and .3 its resolver.
outward=10.246.0 bridges=10.247.0.0/16

# When the first process of a PID namespace ends, all others do.
start() {
    PATH=/usr/sbin:/usr/bin
    PROGRAMS=$($here/install.sh)
    libraries=$(echo "$PROGRAMS"/usr/lib/*-linux-*)
    export PROGRAMS LD_LIBRARY_PATH=$libraries XTABLES_LIBDIR=$libraries/xtables
    export PATH=$here/bin:$PROGRAMS/usr/sbin:$PROGRAMS/usr/bin:$PATH
    exec unshare --pid --fork --mount-proc "$0" prepare
}

prepare() {
    # The sandbox's /run is root's, so the engine gets one of its own.
    run=$(mktemp -d)
    mount -t tmpfs -o mode=755 tmpfs "$run"
    mkdir "$run"/{engine,trust,yolo}
    touch "$run"/{docker.sock,network}
    for name in docker.sock yolo; do mount --rbind /run/$name "$run/$name"; done
    mount --no-mtab --move "$run" /run
    rmdir "$run"

    # bin/runc gives each container these files, and the variables that name them.
    find /run/yolo -maxdepth 1 -name 'ca*.pem' -exec cp -t /run/trust {} +
    echo 'Acquire { https::CAInfo "/dev/yolo/ca-bundle.pem"; EnableSrvRecords "false"; };' >/run/trust/apt.conf
    echo 'ca_certificate = /dev/yolo/ca-bundle.pem' >/run/trust/wgetrc
    prlimit --raw --noheadings --output=RESOURCE,HARD | jq --raw-input --null-input '{
        variables: (env | with_entries(select(.value | test("^/run/yolo/ca")) | .value |= sub("/run"; "/dev"))
            | if . != {} then . + {APT_CONFIG: "/dev/yolo/apt.conf", SYSTEM_WGETRC: "/dev/yolo/wgetrc"} end),
        limits: [inputs | split(" ") | {"RLIMIT_\(.[0])": (.[1] | tonumber?)}] | add
    }' >/run/sandbox.json

    # The engine has a network of its own. slirp4netns turns its packets into ordinary sockets of the sandbox, which the guards judge.
    unshare --net=/run/network true
    read -r -n 1 < <(exec slirp4netns --configure --cidr=$outward.0/24 --mtu=65520 --ready-fd=4 --netns-type=path \
        /run/network tap0 4>&1 >&2 </dev/null)
    nsenter --net=/run/network unshare --mount "$0" daemon
}

daemon() {
    echo nameserver $outward.3 >/run/resolv.conf
    mount --bind /run/resolv.conf /etc/resolv.conf
    options=(--rootless --host=fd:// --data-root="$HOME/.local/share/yolo-containers/docker" --host-gateway-ip="$outward.2")
    options+=(--userland-proxy-path="$here/bin/publish" --default-address-pool="base=$bridges,size=24")
    for mirror in ${YOLO_IMAGE_MIRRORS:-}; do options+=(--registry-mirror="$mirror"); done
    export XDG_RUNTIME_DIR=/run/engine LISTEN_FDS=1 LISTEN_PID=$$
    exec dockerd "${options[@]}" 3<&0 </dev/null
}

case ${1:-} in
prepare) prepare ;;
daemon) daemon ;;
*) start ;;
esac
