# Runs the simulator, given as the arguments, for the ttnn process that started this script.
# The driver discards a simulator's output, and waits for ever for one that has died. So say why, and end the wait.
host=$PPID
last_words=$("$@" "$host" 2>&1)
status=$?
read -r _ _ _ parent _ </proc/$$/stat
if [ "$status" -ne 0 ] && [ "$parent" = "$host" ]; then
    # Also in a file, since pytest loses what it has captured when it is aborted.
    printf 'devrun: the simulator died (status %s), so the process that uses it is aborted\n%s\n' \
        "$status" "$(printf %s "$last_words" | tail -n 12)" |
        tee -a "/proc/$host/fd/2" >>"${TT_METAL_LOGS_PATH:-$TT_METAL_HOME}/simulator.log"
    kill -ABRT "$host"
fi
