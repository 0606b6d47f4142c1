#!/usr/bin/env bash
# Runs one Apache Kafka node on loopback, with its data in a temporary folder.
#
#   integration/kafka.sh run COMMAND...   run a command with STREAMD_TEST_BROKERS set
#   integration/kafka.sh serve [PORT]     run until interrupted, on port 9092 or PORT (0 for any)
#
# It needs Java 17 or later, and Maven to fetch Kafka into .cache/ the first time.
# STREAMD_KAFKA_HEAP sets the heap (512m). SIGUSR1 to `serve` kills the broker and
# starts it again on the same data.
#
# Under `run`, STREAMD_TEST_SASL_BROKERS is a second listener, which checks ACLs and takes
# PLAIN, SCRAM and unsigned OAUTHBEARER logins, and STREAMD_TEST_KAFKA_JARS is Java's client.
set -euo pipefail

source "$(dirname "$0")/server.sh"
pom=$here/kafka/pom.xml
jars=$here/../.cache/kafka-$(cksum <"$pom" | cut -d' ' -f1)

fetch() {
	[[ -d $jars ]] && return
	echo "Fetching Apache Kafka with Maven" >&2
	mvn --batch-mode --quiet --file "$pom" dependency:copy-dependencies -DoutputDirectory="$data/jars" >&2
	mkdir -p "$(dirname "$jars")"
	mv "$data/jars" "$jars.$$"
	mv "$jars.$$" "$jars"
}

configure() {
	local controller security=org.apache.kafka.common.security
	controller=$(free_port "$port" "${sasl_port:-}")
	cat >"$data/server.properties" <<-END
		process.roles=broker,controller
		node.id=1
		controller.quorum.voters=1@127.0.0.1:$controller
		controller.listener.names=CONTROLLER
		listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:$controller
		log.dirs=$data/log
		auto.create.topics.enable=false
		broker.heartbeat.interval.ms=500
		broker.session.timeout.ms=3000
		group.initial.rebalance.delay.ms=0
		log.cleaner.backoff.ms=200
		log.cleaner.dedupe.buffer.size=8388608
		offsets.topic.num.partitions=2
		offsets.topic.replication.factor=1
		share.coordinator.state.topic.min.isr=1
		share.coordinator.state.topic.replication.factor=1
		transaction.abort.timed.out.transaction.cleanup.interval.ms=500
		transaction.state.log.min.isr=1
		transaction.state.log.num.partitions=2
		transaction.state.log.replication.factor=1
	END
	[[ -z ${sasl_port:-} ]] || cat >>"$data/server.properties" <<-END
		listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:$controller,SASL_PLAINTEXT://127.0.0.1:$sasl_port
		listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT
		authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
		super.users=User:ANONYMOUS;User:admin
		sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512,OAUTHBEARER
		listener.name.sasl_plaintext.plain.sasl.jaas.config=$security.plain.PlainLoginModule required user_admin="only-for-tests";
		listener.name.sasl_plaintext.scram-sha-512.sasl.jaas.config=$security.scram.ScramLoginModule required;
		listener.name.sasl_plaintext.oauthbearer.sasl.jaas.config=$security.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="admin";
	END
	"${java[@]}" kafka.tools.StorageTool format --config "$data/server.properties" \
		--cluster-id c3RyZWFtZC10ZXN0LWthZg >>"$data/output" 2>&1 || fail "could not format its data folder"
}

# Keeps one broker running: anew after SIGUSR1, and no longer after SIGTERM.
supervise() {
	local broker again=true
	trap 'again=true; kill -KILL "$broker"' USR1
	trap 'again=false; kill -KILL "$broker"' TERM HUP
	while $again; do
		again=false
		"${java[@]}" kafka.Kafka "$data/server.properties" &
		broker=$!
		while kill -0 "$broker" 2>/dev/null; do wait "$broker" || true; done
	done
}

start() {
	data=$(mktemp -d)
	trap stop EXIT
	trap 'exit 130' INT
	trap 'exit 143' TERM HUP
	fetch
	configure
	supervise >>"$data/output" 2>&1 &
	supervisor=$!
	local deadline=$((SECONDS + 120))
	until grep -q 'Kafka Server started' "$data/output"; do
		kill -0 "$supervisor" 2>/dev/null || fail "stopped while starting"
		((SECONDS < deadline)) || fail "did not start within two minutes"
		sleep 0.1
	done
}

stop() {
	if [[ -n ${supervisor:-} ]]; then
		kill "$supervisor" 2>/dev/null || true
		wait "$supervisor" || true
	fi
	rm -rf "$data"
}

fail() {
	tail -n 40 "$data/output" >&2
	echo "kafka.sh: Apache Kafka $1" >&2
	exit 1
}

java=(java "-Xmx${STREAMD_KAFKA_HEAP:-512m}" -XX:+UseSerialGC -cp "$jars/*"
	-Dorg.slf4j.simpleLogger.defaultLogLevel=warn -Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info)

if [[ ${1:-} == run && $# -gt 1 ]]; then
	port=$(free_port)
	sasl_port=$(free_port "$port")
	start
	STREAMD_TEST_BROKERS=127.0.0.1:$port STREAMD_TEST_SASL_BROKERS=127.0.0.1:$sasl_port STREAMD_TEST_KAFKA_JARS=$jars "${@:2}"
elif [[ ${1:-} == serve && $# -le 2 ]]; then
	port=${2:-9092}
	((port > 0)) || port=$(free_port)
	start
	trap 'kill -USR1 "$supervisor"' USR1
	echo "Apache Kafka is ready: STREAMD_TEST_BROKERS=127.0.0.1:$port" >&2
	while kill -0 "$supervisor" 2>/dev/null; do wait "$supervisor" || true; done
	fail "stopped"
else
	echo "usage: $0 run COMMAND... | serve [PORT]" >&2
	exit 2
fi
