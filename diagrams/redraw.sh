#!/bin/sh
# Redraws the diagrams of GiftGenius and of each workflow in examples/. Needs the 'images' extra.
set -eu
cd "$(dirname "$0")/.."
PATH="$PWD/.venv/bin:$PATH"

draw() {
    phasegate diagram "$2" -o "diagrams/$1.mmd"
    phasegate diagram "$2" -o "diagrams/$1.svg"
}

draw gifts gifts
grep -oE '^[a-z_]+ = Workflow\(' examples/*.py | while IFS=': ' read -r file name _; do
    draw "$(basename "$file" .py)" "$file:$name"
done
