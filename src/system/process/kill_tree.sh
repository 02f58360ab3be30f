# kill_tree PID kills the descendants of PID, also those that have left its process group, as
# `timeout` does. That needs Linux's /proc. PID itself is only stopped.
kill_tree() {
  # A watchdog that has only just been forked is still a descendant, and must not stop itself.
  read -r self _ </proc/self/stat
  [ "$1" != "$self" ] || return 0
  kill -STOP "$1"
  for list in /proc/"$1"/task/*/children; do
    children=
    read -r children <"$list"
    for child in $children; do kill_tree "$child" doomed; done
  done
  [ -z "$2" ] || kill -KILL "$1"
}

# kill_session PID kills what is left in the session of PID. That finds a process that has both
# left the group and lost its parent, as in `timeout 9 server &`.
kill_session() {
  for stat in $(command -p grep -ls ") [^Z] [0-9]* [0-9]* $1 [^)]*\$" /proc/[0-9]*/stat); do
    member=${stat#/proc/}
    kill_tree "${member%/stat}" doomed
  done
}

# kill_marked NAME=VALUE kills every process that was started with this variable.
kill_marked() {
  for variables in $(command -p grep -lsF -- "$1" /proc/[0-9]*/environ); do
    marked=${variables#/proc/}
    kill_tree "${marked%/environ}" doomed
  done
}
