-- Goes before each workload's SQL. ../README.md gives the reasons.
SET 'jobmanager.bind-host' = '127.0.0.1';
SET 'taskmanager.bind-host' = '127.0.0.1';
SET 'rest.bind-address' = '127.0.0.1';
SET 'restart-strategy.type' = 'none';
SET 'table.local-time-zone' = 'UTC';

SET 'parallelism.default' = '${CORES}';
SET 'pipeline.object-reuse' = 'true';
SET 'taskmanager.memory.managed.size' = '512m';
SET 'state.backend.type' = 'hashmap';
SET 'execution.checkpointing.mode' = 'EXACTLY_ONCE';
SET 'execution.checkpointing.interval' = '60 s';
SET 'execution.checkpointing.min-pause' = '60 s';
SET 'execution.checkpointing.dir' = 'file://${CHECKPOINT}';

CREATE TEMPORARY SYSTEM FUNCTION csv_lookup AS 'CsvLookup';

CREATE TABLE kafka_input WITH (
  'connector' = 'kafka',
  'topic' = '${INPUT}',
  'format' = 'json',
  'scan.startup.mode' = 'earliest-offset',
  'scan.bounded.mode' = 'latest-offset',
  'properties.bootstrap.servers' = '${BROKERS}',
  'properties.max.poll.records' = '10000',
  'properties.max.partition.fetch.bytes' = '8388608',
  'properties.receive.buffer.bytes' = '-1',
  'properties.fetch.max.wait.ms' = '10'
);

CREATE TABLE kafka_output WITH (
  'topic' = '${OUTPUT}',
  'value.format' = 'json',
  'value.json.timestamp-format.standard' = 'ISO-8601',
  'sink.delivery-guarantee' = 'exactly-once',
  'sink.transactional-id-prefix' = '${OUTPUT}',
  'properties.bootstrap.servers' = '${BROKERS}',
  'properties.transaction.timeout.ms' = '600000',
  'properties.batch.size' = '524288',
  'properties.linger.ms' = '50',
  'properties.send.buffer.bytes' = '-1'
);
