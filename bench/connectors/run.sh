#!/usr/bin/env bash
# Times every source, sink and format beside its reference, against real servers.
# It needs what the scripts in integration/ need, and kcat, psql and Python's duckdb.
set -euo pipefail
cd "$(dirname "$0")/../.."
CGO_ENABLED=0 go build -o .cache/connectors/ ./cmd/streamd ./bench/connectors
# The first PostgreSQL takes the results whose latency is timed.
# shellcheck disable=SC2016
integration/postgres.sh run bash -c 'STREAMD_TEST_REPORTS=$STREAMD_TEST_POSTGRES exec "$@"' bash \
	integration/postgres.sh run integration/s3.sh run integration/kafka.sh run \
	.cache/connectors/connectors --streamd .cache/connectors/streamd "$@"
