#!/bin/bash
# A Pod has none of the host's files, so its start-up files and tools are kept on its volume, where only root can
# write. This script gets them there and boots from them. It runs as root, and never looks into the agent's home.
set -euo pipefail
umask 022
disk=/yolo/disk

# Each start by the launcher has a new id, so that the Pod waits for the new policy.
is_delivered() { [ -e "$disk/seed/boot-$YOLO_BOOT_ID" ]; }

await_boot() {
    until yolo-init ready 2>/dev/null; do sleep 0.02; done
    echo booted
}

# Some provisioners let anyone write there, and the agent could then rename what is root's.
chmod 755 $disk
mkdir -p $disk/tools

case $1 in
boot)
    trap exit TERM
    ln -s $disk/seed $disk/tools /yolo
    until is_delivered; do sleep 0.05; done
    # shellcheck disable=SC2016 # The inner shell expands it, as the agent.
    exec yolo-init run -- sh -c '/usr/local/lib/yolo/tmux.sh carry-on; exec "$@"' sh "${@:2}"
    ;;
list-tools) ls $disk/tools ;;
take)
    ! is_delivered || { echo "another machine has started it meanwhile" >&2 && exit 1; }
    rm -rf $disk/new
    mkdir $disk/new
    tar --extract --no-same-owner --no-same-permissions --directory $disk/new
    # This is the archive's last file.
    [ -e "$disk/new/seed/boot-$YOLO_BOOT_ID" ] || { echo "the start-up files were cut short" >&2 && exit 1; }
    if [ -d $disk/new/tools ]; then
        sync --file-system $disk
        mv $disk/new/tools/* $disk/tools
    fi
    rm -rf $disk/seed
    mv $disk/new/seed $disk
    await_boot
    ;;
await) if is_delivered; then await_boot; fi ;;
resume)
    # The last start may have failed before its files arrived. Those of the one before are then still here.
    if [ -d $disk/seed ]; then touch "$disk/seed/boot-$YOLO_BOOT_ID" && await_boot; fi
    ;;
esac
