#!/usr/bin/env bash
# Type-checks the product for macOS. Nothing is linked or run.
set -euo pipefail
cd "$(dirname "$0")/.."

target=aarch64-apple-darwin
# A standard library fits only the compiler of its own version, so both come from conda-forge.
version=1.96.0
cache=${XDG_CACHE_HOME:-$HOME/.cache}/acpd-ci
tools=$cache/macos-$version
[[ -x $tools/bin/zig ]] ||
  micromamba create --yes --quiet --prefix "$tools" --channel conda-forge "rust=$version" "rust-std-$target=$version" zig=0.13

# zig has the C headers of macOS, but its own names for the target.
cat >"$tools/cc" <<'END'
#!/usr/bin/env bash
args=()
while (($#)); do
  case $1 in
    -arch) shift ;;
    --target=*) ;;
    *) args+=("$1") ;;
  esac
  shift
done
exec zig cc -target aarch64-macos "${args[@]}"
END
chmod +x "$tools/cc"

export CC_aarch64_apple_darwin=$tools/cc AR_aarch64_apple_darwin='zig ar' CARGO_TARGET_DIR=$cache/macos-target
RUSTFLAGS='-D warnings' RUSTC=$tools/bin/rustc PATH=$PATH:$tools/bin cargo check --locked --target "$target" --package acpd
