#!/usr/bin/env bash
# Runs Apache Kafka on loopback, with its data in a temporary folder.
#
#   integration/kafka.sh run COMMAND...   run a command with STREAMD_TEST_BROKERS set
#   integration/kafka.sh serve [PORT]     run until interrupted, on port 9092 or PORT (0 for any)
#
# It needs Java 17 or later, and Maven to fetch Kafka into .cache/ the first time.
#
#   STREAMD_KAFKA_VERSION   the release (4.4.0); one before 4 runs with ZooKeeper
#   STREAMD_KAFKA_BROKERS   how many brokers (1); each holds a replica of every partition
#   STREAMD_KAFKA_HEAP      the heap of each (512m)
#
# It prints the process id of each broker. Of several, one may be killed; SIGUSR2 starts it again.
#
# Under `run`, STREAMD_TEST_SASL_BROKERS is a second listener, which checks ACLs and takes
# PLAIN, SCRAM and unsigned OAUTHBEARER logins, and STREAMD_TEST_KAFKA_JARS is Java's client.
set -euo pipefail

source "$(dirname "$0")/server.sh"
version=${STREAMD_KAFKA_VERSION:-4.4.0}
count=${STREAMD_KAFKA_BROKERS:-1}
pom=$here/kafka/pom.xml
jars=$here/../.cache/kafka-$version-$(cksum <"$pom" | cut -d' ' -f1)

# What keeps the cluster's metadata: ZooKeeper, a controller of its own, or the only broker.
if ((${version%%.*} < 4)); then
	metadata=zookeeper
elif ((count > 1)); then
	metadata=controller
else
	metadata=broker
fi

ports=()     # all that are taken
processes=() # by node: 0 is ZooKeeper or the controller, and the brokers start at 1

fetch() {
	[[ -d $jars ]] && return
	echo "Fetching Apache Kafka $version with Maven" >&2
	mvn --batch-mode --quiet --file "$pom" dependency:copy-dependencies -Dkafka.version="$version" -DoutputDirectory="$data/jars" >&2
	mkdir -p "$(dirname "$jars")"
	mv "$data/jars" "$jars.$$"
	mv "$jars.$$" "$jars"
}

# Sets a variable to a port that no node has yet.
take_port() {
	ports+=("$(free_port "${ports[@]}")")
	printf -v "$1" %s "${ports[-1]}"
}

# Prints the settings of a KRaft node, given its number and roles.
kraft_settings() {
	cat <<-END
		node.id=$1
		process.roles=$2
		controller.quorum.voters=$voter@$host:$metadata_port
		controller.listener.names=CONTROLLER
		broker.heartbeat.interval.ms=500
		broker.session.timeout.ms=3000
	END
}

# Prints the settings that every node has, given its number and listeners.
common_settings() {
	local security=org.apache.kafka.common.security authorizer=org.apache.kafka.metadata.authorizer.StandardAuthorizer
	local majority=$((count / 2 + 1))
	[[ $metadata != zookeeper ]] || authorizer=kafka.security.authorizer.AclAuthorizer
	cat <<-END
		listeners=$2
		listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT
		log.dirs=$data/$1.log
		auto.create.topics.enable=false
		default.replication.factor=$count
		min.insync.replicas=$majority
		group.initial.rebalance.delay.ms=0
		log.cleaner.backoff.ms=200
		log.cleaner.dedupe.buffer.size=8388608
		offsets.topic.num.partitions=$((count + 1))
		offsets.topic.replication.factor=$count
		share.coordinator.state.topic.min.isr=$majority
		share.coordinator.state.topic.replication.factor=$count
		transaction.abort.timed.out.transaction.cleanup.interval.ms=500
		transaction.state.log.min.isr=$majority
		transaction.state.log.num.partitions=$((count + 1))
		transaction.state.log.replication.factor=$count
	END
	[[ $verb != run ]] || cat <<-END
		authorizer.class.name=$authorizer
		super.users=User:ANONYMOUS;User:admin
		sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512,OAUTHBEARER
		listener.name.sasl_plaintext.plain.sasl.jaas.config=$security.plain.PlainLoginModule required user_admin="only-for-tests";
		listener.name.sasl_plaintext.scram-sha-512.sasl.jaas.config=$security.scram.ScramLoginModule required;
		listener.name.sasl_plaintext.oauthbearer.sasl.jaas.config=$security.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="admin";
	END
}

# Prints the settings of a broker, given its number and listeners.
broker_settings() {
	case $metadata in
	zookeeper)
		common_settings "$1" "$2"
		printf '%s\n' "broker.id=$1" "zookeeper.connect=$host:$metadata_port" zookeeper.session.timeout.ms=10000
		;;
	controller)
		common_settings "$1" "$2"
		kraft_settings "$1" broker
		;;
	broker)
		common_settings "$1" "$2,CONTROLLER://$host:$metadata_port"
		kraft_settings "$1" broker,controller
		;;
	esac
}

configure() {
	local node listeners file broker_port=$port sasl_port metadata_port voter=0
	[[ $metadata != broker ]] || voter=1
	ports=("$port")
	take_port metadata_port
	for ((node = 1; node <= count; node++)); do
		((node == 1)) || take_port broker_port
		address+=${address:+,}$host:$broker_port
		listeners=PLAINTEXT://$host:$broker_port
		if [[ $verb == run ]]; then
			take_port sasl_port
			listeners+=,SASL_PLAINTEXT://$host:$sasl_port
			export STREAMD_TEST_SASL_BROKERS=$host:$sasl_port STREAMD_TEST_KAFKA_JARS=$jars
		fi
		broker_settings "$node" "$listeners" >"$data/$node.properties"
	done
	if [[ $metadata == zookeeper ]]; then
		printf '%s\n' "dataDir=$data/0.log" "clientPortAddress=$host" "clientPort=$metadata_port" admin.enableServer=false forceSync=no >"$data/0.properties"
		return
	fi
	if [[ $metadata == controller ]]; then
		{
			common_settings 0 "CONTROLLER://$host:$metadata_port"
			kraft_settings 0 controller
		} >"$data/0.properties"
	fi
	for file in "$data"/*.properties; do
		"${java[@]}" kafka.tools.StorageTool format --config "$file" --cluster-id c3RyZWFtZC10ZXN0LWthZg >>"$data/output" 2>&1 ||
			fail "could not format its data folder"
	done
}

running() { [[ -n ${processes[$1]:-} ]] && kill -0 "${processes[$1]}" 2>/dev/null; }

launch() {
	local class=kafka.Kafka
	[[ $1$metadata != 0zookeeper ]] || class=org.apache.zookeeper.server.ZooKeeperServerMain
	: >"$data/$1.output"
	"${java[@]}" "$class" "$data/$1.properties" >>"$data/$1.output" 2>&1 &
	processes[$1]=$!
}

# Reports whether a broker has started. ZooKeeper turns one away until the session of its killed
# predecessor has expired, so it is then launched again.
started() {
	grep -q 'Kafka Server started\|KafkaServer id=[0-9]*\] started' "$data/$1.output" && return 0
	cp "$data/$1.output" "$data/output"
	if ! running "$1" && grep -q NodeExists "$data/output"; then
		launch "$1"
	fi
	return 1
}

# Starts the brokers that are not running.
start_brokers() {
	local node stopped=()
	for ((node = 1; node <= count; node++)); do
		running "$node" || { launch "$node" && stopped+=("$node"); }
	done
	pid=${processes[0]:-${processes[1]}}
	for node in "${stopped[@]}"; do
		await started "$node"
		echo "Broker $node is process ${processes[node]}" >&2
	done
}

start() {
	[[ -n $address ]] || configure
	[[ $metadata == broker ]] || launch 0
	start_brokers
}

stop() {
	local process
	for process in "${processes[@]}"; do
		kill -KILL "$process" 2>/dev/null || true
		wait "$process" 2>/dev/null || true
	done
	processes=()
}

java=(java "-Xmx${STREAMD_KAFKA_HEAP:-512m}" -XX:+UseSerialGC -cp "$jars/*" -Dorg.slf4j.simpleLogger.defaultLogLevel=warn
	-Dorg.slf4j.simpleLogger.log.kafka.server.Kafka{Raft,}Server=info)

address=
verb=${1:-}
trap start_brokers USR2
main STREAMD_TEST_BROKERS 9092 "$@"
