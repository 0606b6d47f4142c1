SET bench.format = kafka;

SET bench.source.kafka.bootstrap.servers = ${BROKERS};
SET bench.source.subscribe = ${INPUT};
SET bench.source.startingOffsets = earliest;
SET bench.source.maxOffsetsPerTrigger = ${BATCH};
SET bench.source.kafka.max.poll.records = 10000;
SET bench.source.kafka.receive.buffer.bytes = -1;

SET bench.sink.kafka.bootstrap.servers = ${BROKERS};
SET bench.sink.topic = ${OUTPUT};
SET bench.sink.kafka.batch.size = 524288;
SET bench.sink.kafka.linger.ms = 50;
SET bench.sink.kafka.send.buffer.bytes = -1;
