# agent's keys for zsh. Put this in ~/.zshrc: eval "$(agent init zsh)"

# Alt-A: turn the words on the line into a command, and leave it there to edit.
_agent_command() {
    [[ -n ${BUFFER//[[:space:]]/} ]] || return 0
    local written
    zle -I
    if written=$(command agent command --shell zsh -- "$BUFFER" </dev/null); then
        BUFFER=$written
        CURSOR=${#BUFFER}
    fi
}

# Alt-W: explain why the last command failed.
_agent_why() {
    [[ -n ${_agent_last-} ]] || return 0
    zle -I
    command agent command --shell zsh --explain "$_agent_status" -- "$_agent_last" </dev/null
}

_agent_note_command() { typeset -g _agent_last=$1 }
_agent_note_status() { typeset -g _agent_status=$? }

if [[ -o interactive ]]; then
    typeset -ga preexec_functions precmd_functions
    preexec_functions=(_agent_note_command ${preexec_functions:#_agent_note_command})
    precmd_functions=(_agent_note_status ${precmd_functions:#_agent_note_status})
    zle -N _agent_command
    zle -N _agent_why
    bindkey -M emacs '\ea' _agent_command
    bindkey -M emacs '\ew' _agent_why
fi
