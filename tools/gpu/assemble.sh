#!/bin/bash
# Usage: tools/gpu/assemble.sh [MODEL...]
#
# Has ptxas assemble the PTX of the models for each architecture, with no GPU. By default they are
# ONNX's tests and the cases. It fails if ptxas does, or if a product or attention kernel spills.
set -euo pipefail
models=()
for model in "$@"; do models+=("$(realpath "$model")"); done
cd "$(dirname "$0")/../.."
./bazelw build //tools:weft-compile @sdk//:onnx_testdata
external=$(readlink -f bazel-bin)/../../../../../external
ptxas=$(dirname "$(readlink -f "$external/sdk/clang-tidy")")/ptxas
if [[ $# == 0 ]]; then
  models=("$(<"$external/onnx_testdata/path.txt")"/*/*/model.onnx testdata/cases/*/model.onnxtxt)
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp bazel-bin/tools/weft-compile "$work"
refused=0
faults=0
for model in "${models[@]}"; do
  rm -rf "$work/dump"
  if ! "$work/weft-compile" "$model" --target=cuda --dump-to="$work/dump" -o "$work/x" 2>/dev/null; then
    refused=$((refused + 1))
    continue
  fi
  for ptx in "$work"/dump/kernels.sm_*.ptx; do
    [[ -f $ptx ]] || continue
    seen=$work/$(md5sum <"$ptx" | cut -c1-32)
    [[ -e $seen ]] && continue
    gpu=$(basename "$ptx" .ptx)
    if ! "$ptxas" --warn-on-spills -arch="${gpu#kernels.}" "$ptx" -o "$work/x" 2>"$seen" ||
      grep -q "spilled.*'contract" "$seen"; then
      echo "$model, $gpu: $(<"$seen")"
      faults=$((faults + 1))
    fi
  done
done
echo "${#models[@]} models: the compiler refused $refused, and ptxas found $faults faults"
[[ $faults == 0 ]]
