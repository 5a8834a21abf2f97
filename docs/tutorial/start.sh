#!/bin/sh
# Makes the tutorial's project in a temporary folder, and prints its path. One of its eight commits has a bug.
set -eu
here=$(dirname "$(readlink -f "$0")")
cd "$(mktemp -d -t negate.XXXX)"
cp "$here"/*.py "$here"/*.cpp "$here"/*.h "$here/pyproject.toml" .
echo __pycache__ >.gitignore

# Your own settings, such as signing and hooks, are not for this history.
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
commit() {
    echo "$1" >>NEWS
    git add --all
    git -c user.name=tutorial -c user.email= commit --quiet --message "$1"
}
git init --quiet --initial-branch=main
commit "Add negate"
git tag v1
commit "Start the release notes"
commit "Describe the op"
sed -i 's/tile < tile_count(); tile += 1/tile + 1 < tile_count(); tile += 2/; s/, 1);/, 2);/' reader.cpp writer.cpp
commit "Move two tiles at a time"
for topic in "the probe" "the model" "the kernels" "the next release"; do
    commit "Describe $topic"
done
pwd
