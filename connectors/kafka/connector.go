// Package kafka reads and writes Kafka topics, exactly once.
//
// The source reads committed records only. It keeps its offsets in the pipeline's
// log, joins no consumer group, and decodes records where they lie in the fetch
// response.
//
// The sink writes each partition of each batch in one transaction, together with
// a marker that says so. ledger.go explains why no row is lost or doubled.
package kafka

import (
	"context"
	"strings"

	"github.com/streamd/streamd/connectors/internal/changes"
	"github.com/streamd/streamd/connectors/internal/option"
	"github.com/streamd/streamd/sql/table"
	"github.com/streamd/streamd/stream/connector"
)

// Connector is USING kafka.
var Connector = table.Connector{
	Name: "kafka",
	Options: append([]string{
		"brokers", "topic", "format", "metadata_prefix", "on_data_loss", "id_prefix",
		"topic_pattern", "start", "end", "group", "max_rate", "decimal", "thousands", "sep", "delimiter", "nullvalue",
		"envelope", "without_key", "decimal_handling", "key_format", "key", "compression", "transaction_timeout",
		"tls", "tls_ca", "tls_cert", "tls_key", "sasl", "user", "password", "token", "token_file", "token_url", "scope",
		"sasl_extensions", "region", "access_key", "secret_key", "session_token", "registry_cluster",
		"registry", "registry_user", "registry_password", "registry_token", "registry_ca", "registry_cert", "registry_key", "subject", "schema",
		"key_subject", "schema_id", "proto", "proto_path", "message", "key_message",
	}, table.TimeOptions...),
	Source: tableSource,
	Sink:   tableSink,
	Infer:  infer,
	Load:   loadProto,
}

func tableSource(spec table.Spec) (connector.Source, error) {
	config, err := sourceConfig(spec)
	return Source(config), err
}

func sourceConfig(spec table.Spec) (SourceConfig, error) {
	o := &option.Reader{Spec: spec}
	c := SourceConfig{
		Brokers: o.List("brokers"), Topic: o.Options["topic"], Pattern: o.Options["topic_pattern"],
		Start: bound(o.Options["start"]), End: bound(o.Options["end"]), MaxRate: o.Count("max_rate"),
		Group: o.Options["group"], IDPrefix: o.Options["id_prefix"], MetadataPrefix: Prefix(o.Options["metadata_prefix"]),
		Format: Format(o.OneOf("format", formats...)), Notation: o.Notation(), Separator: o.Separator(), Null: o.Options["nullvalue"],
		Columns: spec.Columns, inferred: spec.Inferred, Registry: registryOf(o), Subject: o.Options["subject"],
		ContinueOnDataLoss: o.ContinuesOnDataLoss(), Security: securityOf(o),
	}
	c.changes, c.KeyFormat, c.KeySubject = changes.TableOf(o), keyFormatOf(o), o.Options["key_subject"]
	c.Proto, c.KeyProto = protosOf(o, c.Format, c.KeyFormat)
	o.Note(c.check())
	return c, o.Err
}

func tableSink(spec table.Spec) (connector.Sink, error) {
	o := &option.Reader{Spec: spec}
	c := SinkConfig{
		Brokers: o.List("brokers"), Topic: o.Options["topic"], Key: o.List("key"), MetadataPrefix: Prefix(o.Options["metadata_prefix"]),
		Compression: strings.ToLower(o.Options["compression"]), IDPrefix: o.Options["id_prefix"], TransactionTimeout: o.Duration("transaction_timeout"),
		Format: Format(o.OneOf("format", formats...)), Registry: registryOf(o), Subject: o.Options["subject"],
		LatestSchema: o.OneOf("schema", "register", "latest") == "latest", ContinueOnDataLoss: o.ContinuesOnDataLoss(), Security: securityOf(o),
	}
	c.envelope, c.KeyFormat, c.KeySubject = changes.HasEnvelope(o), keyFormatOf(o), o.Options["key_subject"]
	c.Message, c.KeyMessage, c.IDInHeader = o.Options["message"], o.Options["key_message"], o.OneOf("schema_id", "prefix", "header") == "header"
	c.Proto, c.KeyProto = protosOf(o, c.Format, c.KeyFormat)
	o.OnlyForReading("decimal", "thousands", "nullvalue", "decimal_handling", "without_key",
		"dateformat", "timestampformat", "timestampntzformat", "timezone")
	l, err := c.layoutOf(spec.Columns)
	c.Key = layout{schema: l.row()}.columns(l.key).Names()
	o.Note(c.check())
	o.Note(err)
	if o.Err == nil {
		o.Note(c.checkPayloads(l))
	}
	return Sink(c), o.Err
}

func keyFormatOf(o *option.Reader) Format {
	if format := o.OneOf("key_format", keyFormats...); format != "auto" {
		return Format(format)
	}
	return ""
}

func securityOf(o *option.Reader) Security {
	s := Security{
		TLS: o.Bool("tls"), CAFile: o.Path("tls_ca"), CertFile: o.Path("tls_cert"), KeyFile: o.Path("tls_key"),
		SASL: Mechanism(strings.ReplaceAll(strings.ToLower(o.Options["sasl"]), "_", "-")), User: o.Options["user"], Password: o.Options["password"],
		TokenFile: o.Path("token_file"), TokenURL: o.Options["token_url"], Scope: o.Options["scope"], confinement: o.Confinement,
		Region: o.Options["region"], AccessKey: o.Options["access_key"], SecretKey: o.Options["secret_key"], SessionToken: o.Options["session_token"],
		Extensions: map[string]string{},
	}
	for _, pair := range o.List("sasl_extensions") {
		name, value, _ := strings.Cut(pair, "=")
		s.Extensions[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	if token := o.Options["token"]; token != "" {
		s.Token = func(context.Context) (string, error) { return token, nil }
	}
	return s
}

func registryOf(o *option.Reader) Registry {
	return Registry{
		URL: o.Options["registry"], User: o.Options["registry_user"], Password: o.Options["registry_password"], Token: o.Options["registry_token"],
		Cluster: o.Options["registry_cluster"], CAFile: o.Path("registry_ca"), CertFile: o.Path("registry_cert"),
		KeyFile: o.Path("registry_key"), confinement: o.Confinement,
	}
}

func bound(option string) Bound {
	if word := Bound(strings.ToLower(option)); word == Earliest || word == Latest {
		return word
	}
	return Bound(option)
}
