-- Running totals on RocksDB. ../tuning.md gives the reasons.
SET 'jobmanager.bind-host' = '127.0.0.1';
SET 'taskmanager.bind-host' = '127.0.0.1';
SET 'rest.bind-address' = '127.0.0.1';
SET 'restart-strategy.type' = 'none';

SET 'parallelism.default' = '${CORES}';
SET 'pipeline.object-reuse' = 'true';
SET 'execution.checkpointing.mode' = 'EXACTLY_ONCE';
SET 'execution.checkpointing.dir' = 'file://${FOLDER}/job.checkpoint';
SET 'execution.checkpointing.incremental' = 'true';
SET 'execution.checkpointing.interval' = '60 s';
SET 'execution.checkpointing.min-pause' = '60 s';

SET 'state.backend.type' = 'rocksdb';
SET 'taskmanager.memory.managed.size' = '192m';
SET 'state.backend.rocksdb.use-bloom-filter' = 'true';
SET 'state.backend.rocksdb.memory.partitioned-index-filters' = 'true';
SET 'state.backend.rocksdb.compression.per.level' = 'NO_COMPRESSION';

SET 'table.exec.mini-batch.enabled' = 'true';
SET 'table.exec.mini-batch.size' = '${BATCH}';
SET 'table.exec.mini-batch.allow-latency' = '1 h';
SET 'table.optimizer.agg-phase-strategy' = 'ONE_PHASE';

CREATE TABLE t (k STRING, v BIGINT) WITH ('connector' = 'filesystem', 'path' = 'file://${FOLDER}/in', 'format' = 'json');

CREATE TABLE o (k STRING, n BIGINT, total BIGINT, PRIMARY KEY (k) NOT ENFORCED) WITH (${SINK});

INSERT INTO o SELECT k, count(*), sum(v) FROM t GROUP BY k;
