-- Goes before each workload's SQL. ../tuning.md gives the reasons.
SET enable_progress_bar = false;
SET preserve_insertion_order = false;
SET temp_directory = '${CHECKPOINT}';
CREATE MACRO rfc3339(ms) AS strftime(epoch_ms(ms), '%Y-%m-%dT%H:%M:%S.%gZ');
