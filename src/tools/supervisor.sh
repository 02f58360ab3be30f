# Runs the command in $1 beside a watchdog. Standard input is the lifeline; see job.rs.
exec 3<&0 </dev/null

# Reaches what has left the process group, as `timeout` does. Needs Linux's /proc.
kill_tree() {
  kill -STOP "$1"
  for list in /proc/"$1"/task/*/children; do
    read -r children <"$list"
    for child in $children; do kill_tree "$child"; done
  done
  [ "$1" = $$ ] || kill -KILL "$1"
}

# Forked twice, so that it is no child for the command to wait for.
( (
  trap '' HUP INT TERM
  read -r _ <&3
  kill_tree $$
  kill -KILL 0
) >/dev/null & )

exec bash -c "$1" 3<&- 2>&1
