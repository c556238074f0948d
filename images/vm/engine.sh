#!/usr/bin/env bash
# What a container engine does, for the one sandbox of a VM. sshd runs it, as root.
set -eu
# In memory, like all that the guest writes outside its shares.
environment=/yolo/private/environment
action=$1
shift

if [ "$action" = ping ]; then
    exit
elif [ "$action" = off ]; then
    # This ends the connection too, so no status comes back.
    kill 1
    exit
elif [ "$action" = run ]; then
    (umask 077 && printf %s "$YOLO_ENVIRONMENT" >$environment)
    unset YOLO_ENVIRONMENT
    echo $$ >/yolo/private/parent
else
    read -r parent </yolo/private/parent
    init=$(<"/proc/$parent/task/$parent/children")
fi
unset "${!SSH_@}"
# shellcheck disable=SC1090 # written above
. $environment

case $action in
run) cd / && exec unshare --pid --fork --kill-child --mount-proc yolo-init serve ;;
exec) exec nsenter --target "${init% }" --mount --pid yolo-init "$@" ;;
esac
