{{define "input"}}USING kafka OPTIONS (brokers '${BROKERS}', topic '${INPUT}'){{end}}
{{define "output"}}USING kafka OPTIONS (brokers '${BROKERS}', topic '${OUTPUT}'{{with .}}, key '{{.}}'{{end}}){{end}}
