#!/usr/bin/env bash
# Builds a folder that tests and times wgpu-mlp on a Linux machine with no Rust and no network:
#
#     benches/bundle.sh [FOLDER]      here; FOLDER is target/bundle unless given
#     FOLDER/run [REPORT.md]          there
set -euo pipefail
out=$(realpath -m "${1:-target/bundle}")
cd "$(dirname "$0")/.."
mkdir -p "$out/peers" "$out/lib"

cargo build --release --bins --test suite --message-format json-render-diagnostics |
    grep -o '"executable":"[^"]*"' | cut -d'"' -f4 |
    while read -r program; do
        name=$(basename "$program")
        strip -o "$out/${name%-*}" "$program"
    done
cp benches/{compare,contenders}.py "$out"
cp benches/peers/*.py "$out/peers"
cp benches/bundle-run.sh "$out/run"
# A GPU machine has a Vulkan driver, but often not the loader that finds it.
cp "$(/sbin/ldconfig -p | awk '$1 == "libvulkan.so.1" { print $NF; exit }')" "$out/lib/libvulkan.so.1"
du -sh "$out"
