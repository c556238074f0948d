#!/bin/sh
# Stands in for gpg under `--sign`. Git embeds whatever kind of signature the host makes.
case " $* " in
*" --verify "*) echo "yolo: signatures can't be checked in the sandbox" >&2 && exit 1 ;;
esac
/usr/local/bin/yolo-init favour sign && printf '\n[GNUPG:] SIG_CREATED \n' >&2
