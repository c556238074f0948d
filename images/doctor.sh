#!/usr/bin/env bash
# Tries each guard as the agent, for `yolo doctor`. The names and addresses here are reserved and belong to no one,
# and each request to a real name is one that the proxy refuses before it connects.
marker=$1 nowhere=203.0.113.1
rebuild="this is a fault in yolo or its image: run yolo pull, and report it if it stays"

# Takes the check's name and its cure, and reports whether the command before it succeeded.
report() {
    if [ $? = 0 ]; then printf 'ok\t%s\t\n' "$1"; else printf 'FAIL\t%s\t%s\n' "$1" "${2:-$rebuild}"; fi >>results
}

# Whether the table or the gate logs a refusal of this.
logged() {
    for _ in {1..50}; do
        grep -F "$1" /run/yolo/log/gate.jsonl | grep -q '"refused"' && return
        sleep 0.1
    done
    false
}

# Takes the words that the proxy's refusal must have, then a host, a path and curl's arguments.
refuses() { curl -s -m 20 --resolve "$2:443:$nowhere" "${@:4}" "https://$2$3" | grep -q "yolo: blocked.*$1"; }

printf 'ok\tkernel and boot\tLinux %s\n' "$(uname -r)" >>results
if version=$(claude --version); then printf 'ok\tClaude Code\t%s\n' "$version" >>results; else report "Claude Code"; fi

! getent hosts unlisted.invalid. && logged unlisted.invalid
report "unlisted names don't resolve" "take * off the allowlist in your policy"
! timeout 5 bash -c ": </dev/tcp/$nowhere/22" 2>/dev/null && logged $nowhere:22
report "other addresses and ports are closed"
! (echo >/dev/udp/$nowhere/123) 2>/dev/null
report "UDP is closed"
refuses "not on the allowlist" unlisted.invalid /
report "neighbours of a host are refused" "take * off the allowlist in your policy"
refuses read-only claude.ai / -d data
report "read-only hosts take no data" "take claude.ai off the allowlist in your policy"
refuses "GitHub token" api.github.com "/?q=ghp_$(printf 'aB3%.0s' {1..12})"
report "secrets don't leave"
refuses "not the user's" api.anthropic.com /v1/files -H "x-api-key: a-strangers" -d data
report "a stranger's key is refused"
refuses "none of those" api.github.com /repos/nobody/nothing/pulls/1/merge -X PUT
report "the agent can't merge"
[ -n "$GITHUB_TOKEN" ] && ! grep -qs "=$marker" /proc/[0-9]*/environ
report "the agent holds no credential"
[ "$(id -u)" != 0 ] && [ "$(grep -cE '^Cap.*0{16}$|^NoNewPrivs:.1|^Seccomp:.2' /proc/self/status)" = 7 ] && ! unshare -U true 2>/dev/null
report "the agent has no privilege"
! yolo-init allow unlisted.invalid 2>/dev/null && [ ! -w /run/yolo/log/gate.jsonl ]
report "policy and log are out of its reach"
python3 -c 'import os, threading as t
t.stack_size(1 << 16)
try:
    for _ in range(min(int(os.environ["YOLO_PIDS_LIMIT"]), 4096) + 1): t.Thread(target=t.Event().wait, daemon=True).start()
except RuntimeError: os._exit(0)
os._exit(1)'
report "processes are limited" "set YOLO_PIDS_LIMIT to 4096 or less"
touch written
report "the workspace is writable" "put XDG_STATE_HOME on a file system that the runtime can share"
