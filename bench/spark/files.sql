SET bench.format = json;
SET spark.sql.files.maxPartitionBytes = 64g;

SET bench.source.path = ${INPUT};
SET bench.source.maxFilesPerTrigger = ${BATCH_FILES};
SET bench.sink.path = ${OUTPUT};
