#!/usr/bin/env bash
# Runs one Apache Kafka node on loopback, with its data in a temporary folder.
#
#   integration/kafka.sh run COMMAND...   run a command with STREAMD_TEST_BROKERS set
#   integration/kafka.sh serve [PORT]     run until interrupted, on port 9092 or PORT (0 for any)
#
# It needs Java 17 or later, and Maven to fetch Kafka into .cache/ the first time.
# STREAMD_KAFKA_HEAP sets the heap (512m).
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
	if [[ $verb == run ]]; then
		sasl_port=$(free_port "$port")
		export STREAMD_TEST_SASL_BROKERS=$host:$sasl_port STREAMD_TEST_KAFKA_JARS=$jars
	fi
	controller=$(free_port "$port" "${sasl_port:-}")
	cat >"$data/server.properties" <<-END
		process.roles=broker,controller
		node.id=1
		controller.quorum.voters=1@$host:$controller
		controller.listener.names=CONTROLLER
		listeners=PLAINTEXT://$host:$port,CONTROLLER://$host:$controller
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
		listeners=PLAINTEXT://$host:$port,CONTROLLER://$host:$controller,SASL_PLAINTEXT://$host:$sasl_port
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

start() {
	[[ -d $data/log ]] || configure
	: >"$data/output"
	"${java[@]}" kafka.Kafka "$data/server.properties" >>"$data/output" 2>&1 &
	pid=$! address=$host:$port
	await grep -q 'Kafka Server started' "$data/output"
}

java=(java "-Xmx${STREAMD_KAFKA_HEAP:-512m}" -XX:+UseSerialGC -cp "$jars/*"
	-Dorg.slf4j.simpleLogger.defaultLogLevel=warn -Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info)

verb=${1:-}
main STREAMD_TEST_BROKERS 9092 "$@"
