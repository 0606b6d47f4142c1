-- Goes before each workload's SQL. ../tuning.md gives the reasons.
SET spark.sql.session.timeZone = UTC;
SET spark.sql.shuffle.partitions = ${CORES};
SET spark.sql.streaming.checkpoint.fileChecksum.enabled = false;
SET spark.sql.streaming.checkpointFileManagerClass = org.apache.spark.sql.execution.streaming.checkpointing.FileSystemBasedCheckpointFileManager;

SET bench.outputMode = append;
SET bench.sink.checkpointLocation = ${CHECKPOINT};
{{if .Live}}SET bench.interval = ${INTERVAL_MS} milliseconds;{{end}}
