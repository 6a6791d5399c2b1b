#!/usr/bin/env bash
# Run the tests on the lowest versions of Python and of the dependencies that pyproject.toml allows.
# Arguments go to pytest. Packages that only the tests need take the newest version that fits.
set -euo pipefail
cd "$(dirname "$0")/.."

environment=$(mktemp -d)
trap 'rm -rf "$environment"' EXIT
python3.11 -m venv "$environment"

# Each "name[extra]>=version" becomes the constraint name==version.
sed -nE 's/.*"([A-Za-z0-9_-]+)(\[[a-z]+\])?>=([0-9.]+)".*/\1==\3/p' pyproject.toml >"$environment/lowest.txt"
"$environment/bin/pip" install --quiet --constraint "$environment/lowest.txt" -e ".[test]"
"$environment/bin/python" -m pytest "$@"
