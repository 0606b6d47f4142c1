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
	"cmp"
	"path/filepath"
	"strings"
	"time"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/table"
	"github.com/streamd/streamd/stream"
)

// Connector is USING kafka.
var Connector = table.Connector{
	Name: "kafka",
	Options: []string{
		"brokers", "topic", "format", "start", "end", "key", "compression", "on_data_loss", "id_prefix", "transaction_timeout",
		"epoch", "dates", "tls", "tls_ca", "tls_cert", "tls_key", "sasl", "user", "password",
	},
	Source: tableSource,
	Sink:   tableSink,
}

func tableSource(spec table.Spec) (stream.Source, error) {
	o := spec.Options
	config := SourceConfig{Brokers: list(o["brokers"]), Topic: o["topic"], Start: bound(o["start"]), End: bound(o["end"])}
	var err error
	if config.Security, config.ContinueOnDataLoss, err = sharedOptions(spec); err != nil {
		return nil, err
	}
	config.Notation, err = record.NotationOf(o.OneOf)
	if err := cmp.Or(config.check(), err); err != nil {
		return nil, err
	}
	return Source(config), nil
}

func tableSink(spec table.Spec) (stream.Sink, error) {
	o := spec.Options
	config := SinkConfig{
		Brokers: list(o["brokers"]), Topic: o["topic"], Key: list(o["key"]),
		Compression: strings.ToLower(o["compression"]), IDPrefix: o["id_prefix"],
	}
	var err error
	if config.Security, config.ContinueOnDataLoss, err = sharedOptions(spec); err != nil {
		return nil, err
	}
	if text, given := o["transaction_timeout"]; given {
		if config.TransactionTimeout, err = time.ParseDuration(text); err != nil {
			return nil, optionError("transaction_timeout", "must be a duration such as '90s', not %q", text)
		}
	}
	_, err = keyColumns(spec.Columns, config.Key)
	if err := cmp.Or(config.check(), err); err != nil {
		return nil, err
	}
	return Sink(config), nil
}

func sharedOptions(spec table.Spec) (security Security, continueOnDataLoss bool, err error) {
	o := spec.Options
	file := func(option string) string {
		if o[option] == "" || filepath.IsAbs(o[option]) {
			return o[option]
		}
		return filepath.Join(spec.Dir, o[option])
	}
	_, formatErr := o.OneOf("format", "json")
	onLoss, lossErr := o.OneOf("on_data_loss", "fail", "continue")
	encrypt, tlsErr := o.Bool("tls")
	return Security{
		TLS: encrypt, CAFile: file("tls_ca"), CertFile: file("tls_cert"), KeyFile: file("tls_key"),
		SASL: Mechanism(strings.ToLower(o["sasl"])), User: o["user"], Password: o["password"],
	}, onLoss == "continue", cmp.Or(formatErr, lossErr, tlsErr)
}

func bound(option string) Bound {
	if word := Bound(strings.ToLower(option)); word == Earliest || word == Latest {
		return word
	}
	return Bound(option)
}

// list splits an option at its commas.
func list(option string) (items []string) {
	for item := range strings.SplitSeq(option, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}
