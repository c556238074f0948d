#!/bin/bash
# Runs the agent in tmux in a branch sandbox, and lets the user in. It runs there, as the agent.
set -euo pipefail
shopt -s inherit_errexit
mkdir -p ~/work
cd ~/work

# The launcher writes these from the agent's description.
declare name command prompt resume history input_mark
# shellcheck source=/dev/null
. /yolo/seed/agent.sh

# Reports an event, as the agent's hook of that name does.
note() { yolo-init note <<<"{\"hook_event_name\": \"$1\"}"; }

# Prints one field of what has been reported, if anything has.
activity() { jq -r ".$1" /run/yolo/activity/activity.json 2>/dev/null || true; }

# Runs the agent with these arguments added to the launcher's. It carries on its last conversation, if it has one.
run_agent() {
    [ -z "$history" ] || ! compgen -G "$HOME/$history" >/dev/null || command+=("${resume[@]}")
    # tmux puts its own name in TERM_PROGRAM. Claude Code needs the terminal's to notify these two. With another name,
    # such as vscode, it would not ask tmux for Shift+Enter.
    case $(tmux show-environment -g TERM_PROGRAM 2>/dev/null) in
    *=iTerm.app) export TERM_PROGRAM=iTerm.app ;;
    *=ghostty) export TERM_PROGRAM=ghostty ;;
    esac
    "${command[@]}" "$@" || true
    note SessionEnd
    # Its end leaves a shell, so that its last words can be read.
    exec bash
}

# Takes one of the actions below that run the agent.
start_tmux() { tmux -u new-session -d -s "$name" -x 120 -y 40 "$0" "$@"; }

# Prints the first pane in which the agent runs or is starting, if there is one.
pane_of_agent() {
    local pane terminal
    tmux list-panes -s -t "$name" -F '#{pane_id} #{pane_tty}' | while read -r pane terminal; do
        ! pgrep -t "${terminal#/dev/}" -f "^([^ ]*/node )?([^ ]*/)?$name( |\$)|^/bin/bash $0 run" >/dev/null || { echo "$pane" && break; }
    done
}

is_slash_command() { [[ $(head --bytes=1 /tmp/prompt) == / ]]; }

# Types the prompt into an agent that runs in the pane $2, and whose state is $1.
paste_prompt() {
    local pane=$2 reports turn
    # One that is starting takes a paste once it has drawn its input line.
    for _ in {1..300}; do
        ! tmux capture-pane -p -t "$pane" | grep -qF "$input_mark" || break
        sleep 0.1
    done
    tmux copy-mode -q -t "$pane"
    # The prompt takes the place of an answer to its question.
    [ "$1" != asking ] || { tmux send-keys -t "$pane" Escape && sleep 0.5; }
    # At the start of the line, an exclamation mark would make it a shell command.
    sed '1s/^!/ !/' /tmp/prompt | tmux load-buffer -b prompt -
    tmux paste-buffer -d -p -b prompt -t "$pane"
    # An Enter that the agent reads along with the paste is taken for part of it, and on a busy machine that can be after any
    # pause. So it is pressed again until a hook reports. None would for a prompt that is queued, or for a slash command.
    sleep 0.5
    reports=$(activity reports)
    for turn in {0..149}; do
        ((turn % 30)) || tmux send-keys -t "$pane" Enter
        [ "$1" != working ] && ! is_slash_command && [ "$(activity reports)" = "$reports" ] || return 0
        sleep 0.1
    done
}

case $1 in
run) run_agent ;;
run-with-prompt)
    text=$(cat /tmp/prompt)
    run_agent "${prompt[@]//\{\}/"$text"}"
    ;;
prompt)
    # Through a file, since tmux limits a command's length and takes a last semicolon for its own.
    cat >/tmp/prompt
    state=$(activity state)
    # So that `yolo wait` waits from now on. A slash command may start no turn.
    is_slash_command || note UserPromptSubmit
    action=run-with-prompt
    [ ${#prompt[@]} -gt 0 ] || action=run
    if ! tmux has-session -t "$name" 2>/dev/null; then
        start_tmux $action
    elif pane=$(pane_of_agent) && [ -n "$pane" ]; then
        paste_prompt "$state" "$pane"
        exit
    else
        tmux new-window -t "$name:" "$0" $action
    fi
    [ $action != run ] || paste_prompt ready "$name:"
    ;;
carry-on)
    # A Pod runs this as it boots. `yolo-init note` keeps the file while the agent works, and each line is a restart since.
    working=~/.local/state/yolo-working-${YOLO_BOOT_ID:?}
    [ -f "$working" ] && echo >>"$working" && [ "$(wc -l <"$working")" -le 5 ] || exit 0
    "$0" prompt <<<"yolo: your sandbox was restarted while you worked, perhaps since it ran out of memory. Your home and the \
project's files are as you left them, but all programs were ended. Carry on."
    ;;
stopping) rm -f ~/.local/state/yolo-working-* ;;
attach)
    tmux has-session -t "$name" 2>/dev/null || start_tmux run
    exec tmux -u attach-session -t "$name"
    ;;
shell)
    shift
    exec "${@:-bash}"
    ;;
esac
