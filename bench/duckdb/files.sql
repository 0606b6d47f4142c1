{{define "input"}}read_ndjson('${INPUT}/*.jsonl', columns = { {{.}} }){{end}}
SET VARIABLE output = '${OUTPUT}';
