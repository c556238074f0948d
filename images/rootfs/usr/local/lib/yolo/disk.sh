#!/bin/bash
# What root does on a disk of the runtime's own, before the sandbox boots.
set -euo pipefail
umask 022
disk=/yolo/disk

# Lists the tools that are here, and takes an archive of the others and of the start-up files. Only root can write where they go.
take() {
    # Some provisioners let anyone write there, and the agent could then rename what is root's.
    chmod 755 $disk
    rm -rf $disk/new
    mkdir -p $disk/tools $disk/new
    ls $disk/tools
    echo
    tar --extract --no-same-owner --no-same-permissions --directory $disk/new
    [ -e $disk/new/whole ] || { echo "the start-up files were cut short" >&2 && exit 1; }
    if [ -d $disk/new/tools ]; then
        sync --file-system $disk
        mv $disk/new/tools/* $disk/tools
    fi
    rm -rf $disk/seed
    mv $disk/new/seed $disk
}

# The tools' installer has a disk of its own in the place of the tools.
link() { for name in seed tools; do [ -e /yolo/$name ] || ln -s $disk/$name /yolo; done; }

# Makes the path $3 below $2 a mount point of the kind $1. The engine would follow a link that an agent has left on the way.
mount_point() {
    local path=$2 part parts
    IFS=/ read -r -d '' -a parts < <(printf '%s\0' "$3")
    for part in "${parts[@]}"; do
        path+=/$part
        if [[ -L $path || ! -d $path ]]; then
            rm -f "$path"
            mkdir "$path"
            chown "$YOLO_USER" "$path"
        fi
    done
    if [ "$1" = file ]; then
        rm -r "$path"
        : >"$path"
    fi
}

# Removes what Docker keeps in a home, but for the containers' volumes. An agent may have left a link on the way.
drop_images() {
    local path
    for path in /volumes/*/.local/share/yolo-containers/{docker,programs}; do
        [[ $(realpath -qe "$path") != "$path" ]] || find "$path" -mindepth 1 -maxdepth 1 ! -name volumes -exec rm -rf {} +
    done
}

case $1 in
drop-images) drop_images ;;
take | link) "$1" ;;
boot)
    take
    link
    exec yolo-init serve </dev/null
    ;;
mount-points) for ((n = 2; n <= $#; n += 3)); do mount_point "${@:n:3}"; done ;;
esac
