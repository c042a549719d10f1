#!/bin/bash
# Usage: tools/gpu/bundle.sh FOLDER
#
# Fills FOLDER with all that it takes to check and time Weft on an x86-64 machine with an NVIDIA GPU,
# Python 3.12, PyTorch and ONNX Runtime, but no Bazel and no network. There, run FOLDER/run.sh.
# The archives of libraries and test data are kept if they are there, since they rarely change.
set -euo pipefail
mkdir -p "$1"
bundle=$(realpath "$1")
cd "$(dirname "$0")/../.."
programs=(tools/weft-compile tools/weft-run tools/weft-diff codegen_cuda/cuda_test)
./bazelw build //tools:weft-{compile,run,diff} //codegen_cuda:cuda_test //python:native_abi3.so \
  @sdk//:onnx_testdata
external=$(readlink -f bazel-bin)/../../../../../external
sdk_bin=$(dirname "$(readlink -f "$external/sdk/clang-tidy")")

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir "$stage"/{bin,lib}
cp -r python/weft "$stage"
pack() { tar -c --dereference "${@:2}" | xz --x86 --lzma2=preset=5,dict=32MiB >"$bundle/$1.tar.xz"; }

for program in "${programs[@]}"; do
  "$sdk_bin/llvm-strip" "bazel-bin/$program" -o "$stage/bin/$(basename "$program")"
done
"$sdk_bin/llvm-strip" bazel-bin/python/native_abi3.so -o "$stage/weft/_native.abi3.so"
if [[ ! -f $bundle/libraries.tar.xz ]]; then
  ldd "$stage"/bin/* | awk '$3 ~ /\/sdk-/ { print $1, $3 }' | sort -uk1,1 | while read -r name path; do
    if [[ $name == libicudata.so.* ]]; then
      # LLVM links 33 MB of Unicode tables by way of libxml2, and Weft reads no XML.
      "$sdk_bin/clang" -shared -nostdlib -xc - -o "$stage/lib/$name" <<<"char icudt${name##*.}_dat[1];"
    else
      "$sdk_bin/llvm-strip" "$path" -o "$stage/lib/$name"
    fi
  done
  pack libraries -C "$stage" lib
fi
[[ -f $bundle/onnx.tar.xz ]] || pack onnx -C "$(<"$external/onnx_testdata/path.txt")/.." data
pack weft -C "$stage" bin weft -C "$PWD" python/tests testdata/cases tools/benchmarks tools/gpu
cp tools/gpu/run.sh "$bundle"
du -sh "$bundle"
