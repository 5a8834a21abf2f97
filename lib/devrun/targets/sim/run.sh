# Runs the simulator, given as the arguments, for the ttnn process that started this script.
# The driver discards a simulator's output, and waits for ever for one that has died. So say why, and end the wait.
host=$PPID
last_words=$("$@" "$host" 2>&1)
status=$?
read -r _ _ _ parent _ </proc/$$/stat
if [ "$status" -ne 0 ] && [ "$parent" = "$host" ]; then
    printf 'devrun: the simulator died (status %s), so the process that uses it is aborted\n%s\n' \
        "$status" "$(printf %s "$last_words" | tail -n 12)" >>"/proc/$host/fd/2"
    kill -ABRT "$host"
fi
