#!/usr/bin/env bash
# Runs MinIO on loopback, with its data in a temporary folder.
#
#   integration/s3.sh run COMMAND...   run a command with STREAMD_TEST_S3 set
#   integration/s3.sh serve [PORT]     run until interrupted, on port 9000 or PORT (0 for any)
#
# If minio is not on the PATH, micromamba fetches it from conda-forge into .cache/.
set -euo pipefail
source "$(dirname "$0")/server.sh"

fetched=$here/../.cache/minio
PATH=$PATH:$fetched/bin

fetch() { command -v minio >/dev/null || micromamba create -q -y -p "$fetched" -c conda-forge minio-server >&2; }

start() {
	MINIO_ROOT_USER=streamd MINIO_ROOT_PASSWORD=only-for-tests MINIO_BROWSER=off MINIO_UPDATE=off \
		minio server --quiet --certs-dir "$data/certs" --address "$host:$port" "$data/buckets" >"$data/output" 2>&1 &
	pid=$! address=http://streamd:only-for-tests@$host:$port
	await curl --noproxy '*' --fail "http://$host:$port/minio/health/cluster"
}

main STREAMD_TEST_S3 9000 "$@"
