# agent's keys for fish. Put this in ~/.config/fish/config.fish: agent init fish | source

# Alt-A: turn the words on the line into a command, and leave it there to edit.
function _agent_command
    set -l words (commandline | string collect)
    string match -qr '\S' -- "$words"; or return 0
    echo
    if set -l written (command agent command --shell fish -- "$words" </dev/null)
        commandline --replace -- (string join \n -- $written | string collect)
    end
    _agent_repaint
end

# Alt-W: explain why the last command failed.
function _agent_why
    set -q _agent_last; or return 0
    echo
    command agent command --shell fish --explain $_agent_status -- "$_agent_last" </dev/null
    _agent_repaint
end

# fish goes up by the height of its prompt to paint it again, so make room for that.
function _agent_repaint
    for row in (fish_prompt)[2..]
        echo
    end
    commandline --function repaint
end

function _agent_note --on-event fish_postexec
    set -g _agent_status $status
    set -g _agent_last $argv[1]
end

if status is-interactive
    bind \ea _agent_command
    bind \ew _agent_why
end
