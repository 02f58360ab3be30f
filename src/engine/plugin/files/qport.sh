# Runs the qport binary for a hook or for the server. A hook must not fail, also if the binary is gone.
program=
[ ! -r "${0%/*}/program" ] || IFS= read -r program <"${0%/*}/program"
[ -x "$program" ] || program=$(command -v qport)
[ ! -x "$program" ] || exec "$program" "$@"

if [ "$1" != plugin ]; then
  echo "qport is not installed" >&2
  exit 127
fi
# The next qport imports each session that has a note here. The note also keeps this from being said twice.
folder=${XDG_STATE_HOME:-$HOME/.local/state}/qport/missed
note=$folder/${CLAUDE_CODE_SESSION_ID:-unknown}
[ ! -e "$note" ] || exit 0
{ mkdir -p "$folder" && printf '%s\n%s\n' "$CLAUDE_PID" "$CLAUDE_PROJECT_DIR" >"$note"; } 2>/dev/null
echo '{"systemMessage": "qport: the binary is missing, so this session will be recorded later. Install qport, and run `qport plugin install` again."}'
