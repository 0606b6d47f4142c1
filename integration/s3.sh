#!/usr/bin/env bash
# Runs MinIO on loopback, with its data in a temporary folder.
#
#   integration/s3.sh run COMMAND...   run a command with STREAMD_TEST_S3 set
#   integration/s3.sh serve [PORT]     run until interrupted, on port 9000 or PORT (0 for any)
#
# If minio is not on the PATH, micromamba fetches it from conda-forge into .cache/.
set -euo pipefail
source "$(dirname "$0")/server.sh"

start() {
	local fetched=$here/../.cache/minio
	PATH=$PATH:$fetched/bin
	command -v minio >/dev/null || micromamba create -q -y -p "$fetched" -c conda-forge minio-server >&2
	MINIO_ROOT_USER=streamd MINIO_ROOT_PASSWORD=only-for-tests MINIO_BROWSER=off MINIO_UPDATE=off \
		minio server --quiet --certs-dir "$data/certs" --address "127.0.0.1:$port" "$data/buckets" >"$data/output" 2>&1 &
	pid=$! stop_signal=KILL address=http://streamd:only-for-tests@127.0.0.1:$port
	await curl --noproxy '*' --fail "http://127.0.0.1:$port/minio/health/cluster"
}

main STREAMD_TEST_S3 9000 "$@"
