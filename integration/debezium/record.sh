#!/usr/bin/env bash
# Records again what a real Debezium says of a real PostgreSQL, for the tests in connectors/kafka/debezium_test.go.
# It needs Java 17 or later, Maven and PostgreSQL.
set -euo pipefail
cd "$(dirname "$0")"

jars=../../.cache/debezium-$(cksum <pom.xml | cut -d' ' -f1)
mvn --batch-mode --quiet dependency:copy-dependencies -DoutputDirectory="$jars"
../postgres.sh run java -Dorg.slf4j.simpleLogger.defaultLogLevel=warn -cp "$jars/*" Recorder.java ../../connectors/kafka/testdata/debezium
