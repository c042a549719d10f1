#!/bin/bash
# Usage: run.sh [STEP...], from a folder that bundle.sh filled. See check.py for the steps.
set -euo pipefail
work=${WEFT_WORK:-$(mktemp -d)}
mkdir -p "$work"
for archive in "$(dirname "$0")"/*.tar.xz; do tar -xf "$archive" -C "$work" & done
wait
# The bundled libraries must not reach the peers, so each program gets a wrapper.
mkdir -p "$work/wrappers"
for program in "$work"/bin/* "$(command -v python3)"; do
  wrapper=$work/wrappers/$(basename "$program")
  printf '#!/bin/sh\nLD_LIBRARY_PATH=%s/lib:$LD_LIBRARY_PATH exec %s "$@"\n' "$work" "$program" >"$wrapper"
  chmod +x "$wrapper"
done
cd "$work"
PYTHONPATH=.:tools/benchmarks exec python3 -u tools/gpu/check.py "$@"
