#!/usr/bin/env bash
# Makes a module of the Go files in a folder, and builds its binary. It gets streamd as a user
# would, with git, but from a local repository that holds the working tree.
#
#   integration/module.sh FOLDER BINARY
set -euo pipefail
cd "$(dirname "$0")/.."
module=$(go list -m) repository=$1/.streamd.git
git init -q --bare "$repository"
git ls-files -z | git --git-dir "$repository" --work-tree . update-index --add --remove -z --stdin
git --git-dir "$repository" --work-tree . -c user.name=test -c user.email=test@example.com commit -qm 'The working tree'
cp go.sum "$1" # which spares asking for the checksums again

cd "$1"
export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=url.file://$repository.insteadOf GIT_CONFIG_VALUE_0=https://$module
export GIT_ALLOW_PROTOCOL=file GOPRIVATE=$module CGO_ENABLED=0
go mod init example.com/job
go get "$module@$(git --git-dir "$repository" rev-parse HEAD)"
go build -mod=mod -o "$2" .
