CREATE TABLE input WITH ('connector' = 'filesystem', 'path' = 'file://${INPUT}', 'format' = 'json');

CREATE TABLE folder WITH (
  'connector' = 'filesystem',
  'path' = 'file://${OUTPUT}',
  'sink.rolling-policy.file-size' = '64 GB'
);

{{define "output"}}WITH ('format' = 'json', 'json.timestamp-format.standard' = 'ISO-8601') LIKE folder{{end}}
{{define "upserts"}}WITH ('format' = 'upsert-json', 'upsert-json.timestamp-format.standard' = 'ISO-8601') LIKE folder{{end}}
