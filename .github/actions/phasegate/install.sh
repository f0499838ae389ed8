#!/usr/bin/env bash
# Puts phasegate on the PATH of later steps.
set -euo pipefail
bin="$RUNNER_TEMP/phasegate-bin"
mkdir -p "$bin"
if [[ -z "$INPUT_VERSION" ]]; then
  CGO_ENABLED=0 go -C "$GITHUB_ACTION_PATH/../../.." build -o "$bin/" ./cmd/...
else
  [[ "$INPUT_VERSION" =~ ^v[0-9A-Za-z.-]+$ ]] || { echo "version must be a tag such as v0.1.0" >&2; exit 2; }
  arch=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
  archive="phasegate-$INPUT_VERSION-$(uname -s | tr '[:upper:]' '[:lower:]')-$arch.tar.gz"
  release="$GITHUB_SERVER_URL/phasegate/phasegate/releases/download/$INPUT_VERSION"
  cd "$bin"
  curl --fail --silent --show-error --location --remote-name-all "$release/$archive" "$release/SHA256SUMS"
  grep -F "  $archive" SHA256SUMS | shasum -a 256 --check --quiet
  tar -xzf "$archive"
fi
echo "$bin" >> "$GITHUB_PATH"
