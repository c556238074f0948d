#!/bin/bash
# Boots a Pod from the start-up files on its volume, once the launcher has sent those. It runs as root.
set -euo pipefail
seed=/yolo/disk/seed

# Each start by the launcher has a new id, so that the Pod waits for the new policy.
is_delivered() { [ -e "$seed/boot-$YOLO_BOOT_ID" ]; }

mark_and_await_boot() {
    touch "$seed/boot-$YOLO_BOOT_ID"
    until yolo-init ready 2>/dev/null; do sleep 0.02; done
    echo booted
}

case $1 in
boot)
    trap exit TERM
    chmod 755 /yolo/disk
    until is_delivered; do sleep 0.05; done
    "${0%/*}/disk.sh" link
    exec yolo-init serve "${@:2}"
    ;;
take)
    ! is_delivered || { echo "another machine has started it meanwhile" >&2 && exit 1; }
    "${0%/*}/disk.sh" take
    mark_and_await_boot
    ;;
await) if is_delivered; then mark_and_await_boot; fi ;;
# The last start may have failed before its files arrived. Those of the one before are then still here.
resume) if [ -d $seed ]; then mark_and_await_boot; fi ;;
esac
