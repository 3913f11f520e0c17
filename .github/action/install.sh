#!/usr/bin/env bash
# Downloads the program from $RELEASES, checks its checksum, and puts it on the PATH of the job's later steps.
set -euo pipefail

if [[ $(uname -s) != Linux ]]; then
  echo "kubestage is released only for Linux, and this runner has $(uname -s)" >&2
  exit 1
fi

# The version is that of the action's own checkout, so an action that is pinned to a commit works as one pinned to a tag.
version=$(sed -n 's/^version = "\(.*\)"$/\1/p' "$GITHUB_ACTION_PATH/Cargo.toml")
name=kubestage-$(uname -m)-unknown-linux-gnu

cd "$(mktemp -d -p "$RUNNER_TEMP")"
for file in "$name.tar.gz" "$name.tar.gz.sha256"; do
  url=$RELEASES/v$version/$file
  curl --fail --silent --show-error --location --retry 3 --remote-name "$url" || { echo "cannot download $url" >&2; exit 1; }
done
sha256sum --check "$name.tar.gz.sha256"
tar -xzf "$name.tar.gz"
echo "$PWD/$name" >>"$GITHUB_PATH"
