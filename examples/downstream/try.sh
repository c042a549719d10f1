#!/usr/bin/env bash
# Builds and runs a copy of this example, in a temporary folder, against the last commit of this
# checkout. It compiles most of Weft again, so it is not among the tests.
set -euo pipefail
checkout=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
bazel=$checkout/bazelw
folder=$(mktemp -d)
cd "$folder"
cp -r "$checkout/examples/downstream/." .
mkdir third_party
cp -r "$checkout/third_party/no_java" third_party
trap '"$bazel" clean --expunge; rm -rf "$folder"' EXIT
sed -i -e "s|WEFT_GIT_URL|file://$checkout|" \
  -e "s|WEFT_COMMIT|$(git -C "$checkout" rev-parse HEAD)|" WORKSPACE

sources=$("$bazel" cquery 'kind("source file", deps(@weft//vm))' | grep -E '^@+weft//.*\.cc ')
if grep -vE '//(base|vm|vm/cuda):' <<<"$sources"; then
  echo "The VM depends on the files above." >&2
  exit 1
fi
output=$("$bazel" run //:normalize)
echo "$output"
[[ $(grep -c L1Normalize <<<"$output") == 1 && $output == *'y = 0.25 -0.75' ]]
