#!/usr/bin/env bash
# Runs a test program on the engines that users have: Debian 13's Docker with BuildKit and its Podman 5 with pasta, and a
# base image with Node 24. `just test-current` gives this to cargo as its runner. It takes root.
#
#   tests/current.sh PROGRAM [ARGUMENTS]
#
# The program runs with target/current/root as its root, in a mount namespace of its own. So the engines' storage
# and locks are in there too, and deleting target/current removes all of it.
set -euo pipefail

repository=$(dirname "$(dirname "$(readlink -f "$0")")")
work=$repository/target/current
root=$work/root

make_root() {
    rm -rf "$work/new"
    mmdebstrap --quiet --variant=apt --dpkgopt=force-unsafe-io --include="
        docker.io docker-cli docker-buildx podman runc netavark aardvark-dns passt slirp4netns uidmap iptables nftables
        iproute2 procps ca-certificates curl git git-lfs openssh-client python3 tmux socat tini xz-utils zstd libnftnl11
        libmnl0 mount passwd xclip xvfb" trixie "$work/new"
    mv "$work/new" "$root"
}

# Like node:24-trixie-slim, it is Debian 13 with Node in /usr/local and a user `node`. This Node is conda-forge's.
make_base() {
    local node tools base=$work/new
    rm -rf "$base"
    # Node looks for OpenSSL's settings where it was installed, and fails if that is in a directory that it can't enter.
    tools=$(mktemp -d)
    HOME=$tools "$repository/target/python/bin/python" "$repository/images/yolo-tool.py" add nodejs=24
    node=$(echo "$tools"/.local/share/yolo-tool/conda-nodejs-*)
    mmdebstrap --quiet --variant=minbase --dpkgopt=force-unsafe-io trixie "$base"
    chroot "$base" useradd --uid 1000 --create-home --shell /bin/bash node
    cp -a "$node/lib" "$base/opt/node-libraries"
    mv "$base/opt/node-libraries/node_modules" "$base/usr/local/lib"
    cp -a --remove-destination "$node"/bin/{node,npm,npx} "$base/usr/local/bin"
    cp -a "$node/include/node" "$base/usr/local/include"
    patchelf --set-rpath /opt/node-libraries "$base/usr/local/bin/node"
    chroot "$base" npm --version >/dev/null
    tar -cf "$work/new.tar" -C "$base" .
    mv "$work/new.tar" "$work/base.tar"
    rm -rf "$base" "$tools"
}

# A process that is only in a chroot can't make a user namespace, so the root is really changed.
enter_root() {
    mount --bind "$root" "$root"
    for directory in /dev /proc /sys; do mount --rbind $directory "$root$directory"; done
    mkdir -p "$root$repository" "$root/old"
    mount --bind "$repository" "$root$repository"
    cp /etc/resolv.conf "$root/etc"
    cp /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs"
    pivot_root "$root" "$root/old"
    umount --lazy /old
    cd "$repository/tests"
}

if [ "${1:-}" != --inside ]; then
    mkdir -p "$work"
    [ -d "$root" ] || make_root
    [ -f "$work/base.tar" ] || make_base
    exec unshare --mount --propagation private "$0" --inside "$@"
fi

enter_root
exec env -i PATH=/usr/sbin:/usr/bin YOLO_TEST_BASE="$work/base.tar" "${@:2}"
