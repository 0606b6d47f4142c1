#!/usr/bin/env bash
# Times every source, sink and format beside its reference, against real servers.
# It needs what the scripts in integration/ need, and kcat, psql and Python's duckdb.
set -euo pipefail
cd "$(dirname "$0")/../.."
CGO_ENABLED=0 go build -o .cache/connectors/ ./cmd/streamd ./bench/connectors
integration/postgres.sh run integration/s3.sh run integration/kafka.sh run \
	.cache/connectors/connectors --streamd .cache/connectors/streamd "$@"
