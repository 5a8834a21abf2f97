# Runs the compiler, given as the arguments with ccache in front of it.
case " $* " in
*" -c "*) exec "$@" -MD ;; # with this list of headers, ccache need not run the preprocessor first
esac

# ccache does not remember links, which optimize the whole kernel and so cost half as much as a compile.
# The last process has left its result in this folder. That one stays, if it and all that it was made from are unchanged.
files= output= previous=
for word; do
    case $word in
    *.o) files="$files $word" ;;
    -T*) files="$files ${word#-T}" ;;
    -Wl,--just-symbols=*) files="$files ${word#*=}" ;;
    esac
    [ "$previous" = -o ] && output=$word
    previous=$word
done
[ -n "$output" ] || exec "$@"
describe() {
    echo "$*"
    sha256sum $files "$output" 2>&1
}
[ -f "$output.linked" ] && describe "$@" | cmp -s - "$output.linked" && exec touch "$output"
"$@" && describe "$@" >"$output.linked"
