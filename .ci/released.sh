#!/usr/bin/env bash
# A program that was written against a release must still compile.
set -euo pipefail
cd "$(dirname "$0")/.."

releases=(995905c)
# The tool and its builds take minutes, so they are kept between runs.
cache=${XDG_CACHE_HOME:-$HOME/.cache}/acpd-ci
tool=$cache/semver-checks-0.51
# Its own debug profile optimises every dependency, which takes far longer than the check gains.
[[ -x $tool/bin/cargo-semver-checks ]] ||
  cargo install cargo-semver-checks --version ^0.51 --locked --debug --root "$tool" \
    --config 'profile.dev.package."*".opt-level=0' --config profile.dev.debug=false

trap 'rm -f app/examples/released_*.rs' EXIT
for release in "${releases[@]}"; do
  git cat-file -e "$release^{commit}" 2>/dev/null || git fetch --unshallow
  for example in $(git ls-tree --name-only "$release" app/examples/); do
    git show "$release:$example" >"app/examples/released_$(basename "$example")"
  done
  cargo check --workspace --examples --locked
  CARGO_TARGET_DIR=$cache/semver-target "$tool"/bin/cargo-semver-checks semver-checks \
    --workspace --exclude acpd-tests --baseline-rev "$release" --release-type minor
done
