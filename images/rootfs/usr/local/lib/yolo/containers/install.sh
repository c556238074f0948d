#!/bin/bash
# Unpacks Debian's Docker into the home, with no root, unless it is there. Prints its directory.
set -euo pipefail
umask 022
store=~/.local/share/yolo-containers/programs
# The programs use the image's libraries, so each new image gets new ones.
programs=$store/$(stat --format=%Y /var/lib/dpkg/status)

install() {
    local packages=(docker.io docker-cli docker-buildx docker-compose crun iproute2 slirp4netns) name
    local apt=(apt-get -qq -o Acquire::Retries=3 -o Acquire::EnableSrvRecords=false -o Debug::NoLocking=1 -o Dir::Etc::Parts=/dev/null
        -o "Dir::State::Lists=$store/new/lists" -o "Dir::Cache=$store/new")
    if [[ $(</etc/debian_version) =~ ^1[0-2]\. ]]; then
        echo "containers need an image of Debian 13 or later. Run \`yolo pull\`, or set another YOLO_BASE_IMAGE" && exit 1
    fi
    echo "yolo: installing Docker in this project's home"
    rm -rf "${store:?}"/*
    mkdir -p "$store"/new/{lists/partial,archives/partial,root}
    "${apt[@]}" --error-on=any update
    "${apt[@]}" install --download-only --no-install-recommends --yes "${packages[@]}"
    # Unlike `dpkg --extract`, tar sets no setuid bit, which the sandbox would refuse.
    # shellcheck disable=SC2016 # the inner shell expands these
    printf '%s\0' "$store"/new/archives/*.deb | xargs -0 -n 1 -P 4 sh -c 'dpkg --fsys-tarfile "$1" | tar -x -C "$0"' "$store/new/root"
    for name in iptables ip6tables; do ln -s xtables-nft-multi "$store/new/root/usr/sbin/$name"; done
    mkdir -p ~/.docker/cli-plugins
    for name in buildx compose; do ln -sfr "$programs/usr/libexec/docker/cli-plugins/docker-$name" ~/.docker/cli-plugins; done
    sync --file-system "$store"
    mv "$store/new/root" "$programs"
    rm -r "$store/new"
}

if [ ! -d "$programs" ]; then
    mkdir -p "$store"
    exec 9<"$store"
    flock 9
    [ -d "$programs" ] || install </dev/null >&2
fi
echo "$programs"
