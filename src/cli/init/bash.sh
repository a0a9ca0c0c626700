# agent's keys for bash. Put this in ~/.bashrc: eval "$(agent init bash)"

# Alt-A: turn the words on the line into a command, and leave it there to edit.
_agent_command() {
    [[ -n ${READLINE_LINE//[[:space:]]/} ]] || return 0
    local written
    if written=$(command agent command --shell bash -- "$READLINE_LINE" </dev/null); then
        READLINE_LINE=$written
        READLINE_POINT=${#written}
    fi
}

# Alt-W: explain why the last command failed.
_agent_why() {
    local last
    last=$(HISTTIMEFORMAT='' builtin history 1)
    # The history leaves out some commands, and then its last entry is an older one. So it is shown.
    [[ $last =~ ^[[:space:]]*[0-9]+[*[:space:]]+(.*)$ ]] || return 0
    command agent command --shell bash --explain "$_agent_status" -- "${BASH_REMATCH[1]}" </dev/null
}

_agent_note_status() {
    _agent_status=$?
    return "$_agent_status"
}

if [[ $- == *i* ]]; then
    _agent_status=0
    if [[ ${PROMPT_COMMAND[*]-} != *_agent_note_status* ]]; then
        PROMPT_COMMAND="_agent_note_status${PROMPT_COMMAND:+$'\n'$PROMPT_COMMAND}"
    fi
    bind -m emacs -x '"\ea": _agent_command'
    bind -m emacs -x '"\ew": _agent_why'
fi
