# shellcheck shell=bash
# Runs steps and times them. Source this file in a script that has set -e.
#
#   step COMMAND...        runs it now
#   background PROGRAM...  starts it beside the steps that follow, and sets STARTED to its id
#   when_idle PROGRAM...   the same, after the last such step, on CPU time that nothing else wants
#   await [ID...]          waits for those steps, or for all
#
# A background step that has failed ends the script, with its output, before the next step.
# However the script ends, it stops what still runs and prints each step's time.

steps_dir=$(mktemp -d)
steps_summary=()
steps_current=
steps_began=0
steps_last_idle=
steps_running=() # Names by process id.

steps_record() { # VERDICT SECONDS NAME
  steps_summary+=("$(printf '%-7s %5s  %s' "$@")")
}

step() {
  local id
  for id in "${!steps_running[@]}"; do
    kill -0 "$id" 2>/dev/null || await "$id"
  done
  echo "== [${SECONDS}s] $*"
  steps_current=$* steps_began=$SECONDS
  "$@"
  steps_record ok "$((SECONDS - steps_began))s" "$*"
  steps_current=
}

# The body of a background step.
steps_job() { # DIR AFTER NICENESS PROGRAM...
  exec >"$1/$$.log" 2>&1
  [[ -z $2 ]] || tail --pid="$2" -f /dev/null
  # Where the kernel shares CPU among sessions first, a process's niceness counts only within its own.
  if (($3 > 0)) && [[ -w /proc/self/autogroup ]]; then echo "$3" >/proc/self/autogroup; fi
  local status=0
  SECONDS=0
  nice -n "$3" "${@:4}" || status=$?
  echo "${SECONDS}s" >"$1/$$.time"
  return "$status"
}

steps_start() { # AFTER NICENESS PROGRAM...
  # In a session of its own, the step can be stopped with all its children.
  setsid bash -c "$(declare -f steps_job)"'; steps_job "$@"' job "$steps_dir" "$@" </dev/null &
  STARTED=$!
  steps_running[STARTED]="${*:3} (in the background)"
  echo "== [${SECONDS}s] ${steps_running[STARTED]}"
}

background() { steps_start "" 0 "$@"; }

when_idle() {
  steps_start "$steps_last_idle" 19 "$@"
  steps_last_idle=$STARTED
}

await() {
  local id name verdict=ok
  (($#)) || set -- "${!steps_running[@]}"
  for id; do
    name=${steps_running[id]:-}
    [[ -n $name ]] || continue # It was awaited before.
    wait "$id" || verdict=FAILED
    unset "steps_running[id]"
    steps_record "$verdict" "$(cat "$steps_dir/$id.time" 2>/dev/null)" "$name"
    echo "== [${SECONDS}s] $verdict: $name"
    if [[ $verdict == FAILED ]]; then
      cat "$steps_dir/$id.log"
      exit 1
    fi
  done
}

steps_end() {
  local status=$? id
  ((BASHPID == $$)) || exit 1 # A step that is stopped as it starts still has these traps.
  [[ -z $steps_current ]] || steps_record FAILED "$((SECONDS - steps_began))s" "$steps_current"
  for id in "${!steps_running[@]}"; do
    kill -- "$id" "-$id" 2>/dev/null || true
    wait "$id" 2>/dev/null || true
    steps_record stopped "" "${steps_running[id]}"
    # A step that nobody awaited has not passed.
    ((status)) || status=1
  done
  rm -rf "$steps_dir"
  printf '%s\n' "" "${steps_summary[@]}"
  if ((status)); then echo "== [${SECONDS}s] FAILED"; else echo "== [${SECONDS}s] passed"; fi
  exit "$status"
}
trap steps_end EXIT
trap 'exit 1' INT TERM HUP
