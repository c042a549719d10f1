#!/usr/bin/env bash
# Usage: pytest.sh PYTHON FILE...
export PYTHONPATH=$PWD/python/site PYTHONDONTWRITEBYTECODE=1
exec "$1" -s -m pytest -q -p no:cacheprovider --basetemp="$TEST_TMPDIR/pytest" \
  --junitxml="$XML_OUTPUT_FILE" "${@:2}"
