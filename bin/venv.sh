# Sourced by the launchers, which set $root. `need_venv [EXTRA]` returns once .venv matches pyproject.toml.
need_venv() {
    checkout=
    [ -r "$root/.venv/checkout" ] && IFS= read -r checkout <"$root/.venv/checkout"
    if [ "$checkout" != "$root" ] || [ ! -x "$root/.venv/bin/python" ] ||
        ! cmp -s "$root/pyproject.toml" "$root/.venv/${1:-base}.stamp"; then
        python3 -I "$root/bin/setup-venv" "$@" || exit 125
    fi
}
