package kafka

import (
	"cmp"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/segmentio/kafka-go/compress"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/streamd/streamd/connectors/internal/changes"
	"github.com/streamd/streamd/connectors/internal/option"
	"github.com/streamd/streamd/internal/format/protobuf"
	"github.com/streamd/streamd/record"
)

// SourceConfig says what to read. Brokers, and Topic or Pattern, are required.
type SourceConfig struct {
	Brokers []string // as host:port; the port is 9092 by default
	Topic   string   // or several, separated by commas
	// Pattern, in place of Topic, is a regular expression that a topic's whole name must
	// match. Topics that appear later are read from their beginning.
	Pattern string
	// Start is where a new pipeline begins: Earliest by default. A pipeline that resumes from a checkpoint ignores it.
	Start Bound
	// End is the first record not to read. By default there is none.
	End Bound
	// MaxRate is the most records a second that a stream reads. By default there is no limit.
	MaxRate int
	// Group is the consumer group to which offsets are committed for lag monitors. The default is IDPrefix, a colon and the pipeline's
	// id. IDPrefix is "streamd" by default.
	Group, IDPrefix string

	// Format is JSON by default. With no KeyFormat, each key's format is detected from its bytes.
	Format, KeyFormat Format
	Notation          record.Notation
	// Registry holds the Avro and Protobuf schemas. Subject is "TOPIC-value" by default. Its versions supply the fields that older
	// records lack, and schema ids are looked up in its context. KeySubject is "TOPIC-key" by default.
	Registry            Registry
	Subject, KeySubject string
	// Proto and KeyProto describe Protobuf that has no registry, as in (&pb.Order{}).ProtoReflect().Descriptor().
	Proto, KeyProto protoreflect.MessageDescriptor
	// Separator and Null are for CSV, and as in csv.Options.
	Separator byte
	Null      string
	// Columns lists the whole table, if a query may read only a part of it. A record
	// with no value is a row if the table has the column _tombstone, and is skipped if not.
	Columns        record.Schema
	MetadataPrefix Prefix

	// ContinueOnDataLoss goes on with the records that remain, and warns, when
	// unread ones were deleted or a topic was recreated. By default that is an error.
	ContinueOnDataLoss bool
	Security           Security

	inferred *record.Inferred
	changes  changes.Table
}

func (c *SourceConfig) name() string { return cmp.Or(c.Topic, c.Pattern) }

func (c *SourceConfig) topics() []string {
	return strings.FieldsFunc(c.Topic, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

// SinkConfig says where to write. Brokers and Topic are required.
type SinkConfig struct {
	Brokers []string // as host:port; the port is 9092 by default
	Topic   string
	// Key names the columns of the record's key. Rows without a key are spread over the partitions in turn.
	Key            []string
	MetadataPrefix Prefix
	// Format is JSON by default. With no KeyFormat, a key of one column is plain text, and one of several a JSON object.
	Format, KeyFormat Format
	// Registry is for the formats that have a schema. The sink registers schemas under Subject and KeySubject, which are "TOPIC-value"
	// and "TOPIC-key" by default. With LatestSchema, it uses the subjects' newest schemas instead.
	Registry            Registry
	Subject, KeySubject string
	LatestSchema        bool
	// Message and KeyMessage pick among the messages of the newest Protobuf schemas.
	Message, KeyMessage string
	// IDInHeader puts a schema's id in a header, and not before the data.
	IDInHeader bool
	// Proto and KeyProto are as in SourceConfig.
	Proto, KeyProto protoreflect.MessageDescriptor
	// Compression is "none", the default and the cheapest to write, or "snappy",
	// "lz4", "zstd" or "gzip".
	Compression string
	// IDPrefix starts every group and transactional id: "streamd" by default.
	IDPrefix string
	// TransactionTimeout bounds the time to write one partition of a batch: five
	// minutes by default. A pipeline that dies and is not restarted can hold up
	// read-committed consumers for this long.
	TransactionTimeout time.Duration
	// ContinueOnDataLoss writes the last batch again, which may duplicate its rows, if the markers that say whether it was written may
	// have expired. By default that is an error.
	ContinueOnDataLoss bool
	Security           Security

	envelope bool // the output's columns are those of connector.Envelope
}

const (
	defaultPrefix             = "streamd"
	defaultTransactionTimeout = 5 * time.Minute
)

var codecs = map[string]compress.Compression{
	"": compress.None, "none": compress.None,
	"gzip": compress.Gzip, "snappy": compress.Snappy, "lz4": compress.Lz4, "zstd": compress.Zstd,
}

func (c *SourceConfig) check() error {
	if _, err := c.Start.parse(); err != nil {
		return optionError("start", "must be earliest, latest, %v", err)
	}
	if _, err := c.End.parse(); err != nil {
		return optionError("end", "must be latest, %v", err)
	}
	if c.End == Earliest {
		return optionError("end", "cannot be earliest")
	}
	return cmp.Or(
		checkConnection(c.Brokers, c.Security), c.Registry.checkLogin(c.Security),
		c.checkTopics(), c.checkChanges(), c.MetadataPrefix.check(c.Columns), c.checkFormats(),
	)
}

func (c *SourceConfig) checkFormats() error {
	values := c.MetadataPrefix.valueColumns(c.Columns)
	problems := []error{c.Format.check(values), c.KeyFormat.checkKey(nil)}
	if c.Format.needsSchema() {
		problems = append(problems, c.Format.checkRegistry("format", c.Proto, c.Registry))
	}
	if c.KeyFormat.needsSchema() {
		problems = append(problems, c.KeyFormat.checkRegistry("key_format", c.KeyProto, c.Registry))
	}
	var primary record.Schema
	for _, f := range c.Columns {
		switch part := c.MetadataPrefix.partOf(f); {
		case part == keyPart:
			problems = append(problems, c.KeyFormat.checkKey(record.Schema{f}))
		case part == inValue && slices.Contains(c.changes.Key, f.Name):
			primary = append(primary, f)
		}
	}
	if c.Format == Protobuf && c.Proto != nil && !c.changes.Envelope {
		if _, err := protobuf.NewReader(c.Proto, values, record.NewBatch(values).Columns, protobuf.Options{}); err != nil {
			problems = append(problems, fmt.Errorf("the message %s: %w", c.Proto.FullName(), err))
		}
	}
	return cmp.Or(append(problems, c.KeyFormat.checkKey(primary))...)
}

// usesRegistry reports whether some format cannot be read without the registry.
func (c *SourceConfig) usesRegistry() bool {
	return c.Format.needsSchema() && c.Format.needsRegistry(c.Proto) || c.KeyFormat.needsSchema() && c.KeyFormat.needsRegistry(c.KeyProto)
}

func (c *SourceConfig) checkTopics() error {
	topics := c.topics()
	for name, b := range map[string]Bound{"start": c.Start, "end": c.End} {
		if at, _ := b.parse(); at.offsets != nil && len(topics) != 1 {
			return optionError(name, "can give offsets only for one topic")
		}
	}
	switch _, err := regexp.Compile(c.Pattern); {
	case err != nil:
		return optionError("topic_pattern", "must be a regular expression: %v", err)
	case c.Pattern != "" && c.Topic != "":
		return optionError("topic_pattern", "cannot be given with topic")
	case c.Pattern == "" && len(topics) == 0:
		return checkTopic("")
	}
	for _, topic := range topics {
		if err := checkTopic(topic); err != nil {
			return err
		}
	}
	return nil
}

func (c *SinkConfig) check() error {
	if _, known := codecs[c.Compression]; !known {
		return optionError("compression", "must be one of none, snappy, lz4, zstd, gzip, not %q", c.Compression)
	}
	if t := c.TransactionTimeout; t != 0 && (t < time.Millisecond || t > 24*time.Hour) {
		return optionError("transaction_timeout", "must be between 1ms and 24h")
	}
	return cmp.Or(checkConnection(c.Brokers, c.Security), c.Registry.checkLogin(c.Security), checkTopic(c.Topic), c.checkRegistry())
}

// checkRegistry also refuses a registry that the sink would not use, since the topic's consumers would then expect schema ids that
// are not there.
func (c *SinkConfig) checkRegistry() error {
	used := c.Format.needsRegistry(c.Proto) || c.KeyFormat.needsRegistry(c.KeyProto)
	switch {
	case used:
	case c.Registry.URL != "" && c.Format.isJSON():
		return optionError("registry", "is not used to write format 'json'; to register a schema and write its id, set format 'json_schema'")
	case c.Registry.URL != "" && c.Format == Protobuf:
		return optionError("registry", "is not used to write the message of the option proto; "+
			"leave that out, and set schema 'latest' to write the subject's message")
	case c.IDInHeader:
		return optionError("schema_id", "needs a format whose schema is in a registry")
	}
	return cmp.Or(c.Format.checkRegistry("format", c.Proto, c.Registry), c.KeyFormat.checkRegistry("key_format", c.KeyProto, c.Registry))
}

var topicName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

func checkConnection(brokers []string, security Security) error {
	if len(brokers) == 0 {
		return optionError("brokers", "is required")
	}
	for i, broker := range brokers {
		// The message leaves out the entry, which may be a URL with a password.
		if !isAddress(broker) {
			return optionError("brokers", "must list host:port, with no scheme or login, and entry %d does not", i+1)
		}
	}
	return security.check(brokers)
}

func checkTopic(topic string) error {
	if topic == "" {
		return optionError("topic", "is required")
	}
	if !topicName.MatchString(topic) {
		return optionError("topic", "must be one name of letters, digits, '.', '_' and '-', not %q", topic)
	}
	return nil
}

func isAddress(broker string) bool {
	if broker == "" || strings.ContainsAny(broker, "@/,; \t\r\n") {
		return false
	}
	if !strings.Contains(broker, ":") {
		return true
	}
	host, port, _ := net.SplitHostPort(broker)
	_, err := strconv.ParseUint(port, 10, 16)
	return host != "" && err == nil
}

var optionError = option.Errorf
