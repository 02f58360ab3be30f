# Runs in the user's interactive shell, and prints its PATH, functions and aliases after a NUL each.
# The arguments are the names to leave out.
set +eu
unset HISTFILE
{
  unalias -- "$@"
  unset -f -- "$@" command_not_found_handle
} >/dev/null 2>&1
printf '\0%s\0' "$PATH"
if [ -n "$BASH_VERSION" ]; then
  # One leading underscore marks a function for completion.
  for name in $(compgen -A function); do
    case $name in _[!_]*) ;; *) declare -f -- "$name" ;; esac
  done
  alias -p
else
  # Bash cannot run zsh's functions.
  alias noglob= nocorrect=
  alias -Lr
fi
printf '\0'
