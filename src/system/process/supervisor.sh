# Runs its arguments as a program, beside a watchdog. Standard input is the lifeline; see watchdog.rs.
# Standard error becomes descriptor 8, on which the shell reports its folder.
exec 3<&0 8>&2 </dev/null 2>/dev/null

# Forked twice, so that it is no child for the command to wait for.
( (
  trap '' HUP INT TERM
  read -r _ <&3
  kill_tree $$
  kill_session $$
  kill -KILL 0
) >/dev/null 8>&- & )

exec "$@" 3<&- 2>&1
