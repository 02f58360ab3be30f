# kill_tree PID kills the descendants of PID, also those that have left its process group, on a
# system without /proc. PID itself is only stopped.
kill_tree() {
  # A watchdog that has only just been forked is still a descendant, and must not stop itself.
  [ -n "$2" ] || self=$(exec /bin/sh -c 'echo "$PPID"')
  [ "$1" != "$self" ] || return 0
  kill -STOP "$1"
  for child in $(/usr/bin/pgrep -P "$1"); do kill_tree "$child" doomed; done
  [ -z "$2" ] || kill -KILL "$1"
}

# kill_session PID kills what is left in the session of PID, where `pgrep` can tell.
kill_session() {
  for member in $(/usr/bin/pgrep -s "$1"); do kill_tree "$member" doomed; done
}

# Without /proc, the variables of other processes cannot be searched.
kill_marked() { :; }
