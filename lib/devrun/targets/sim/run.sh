# Runs the simulator, given as the arguments, for the ttnn process that started this script.
# The driver discards a simulator's output, and waits for ever for one that has died.
host=$PPID
last_words=$("$@" "$host" 2>&1)
status=$?
read -r _ _ _ parent _ </proc/$$/stat
if [ "$status" -ne 0 ] && [ "$parent" = "$host" ]; then
    printf %s "$last_words" | "$1" -I -S "${0%/*}/stopped.py" "$status" "$host"
    kill -ABRT "$host"
fi
