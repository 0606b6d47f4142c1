package kafka

import (
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/segmentio/kafka-go/compress"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/table"
)

// SourceConfig says what to read. Each record's value is one JSON object.
type SourceConfig struct {
	Brokers []string // as host:port; the port is 9092 by default
	Topic   string
	// Start is where a new pipeline begins: Earliest by default. One that resumes ignores it.
	Start Bound
	// End is the first record not to read. By default there is none.
	End      Bound
	Notation record.Notation
	// ContinueOnDataLoss goes on with the records that remain, and warns, when
	// unread ones were deleted or the topic was recreated. By default that is an error.
	ContinueOnDataLoss bool
	Security           Security
}

// SinkConfig says where to write. Each row becomes one JSON object.
type SinkConfig struct {
	Brokers []string // as host:port; the port is 9092 by default
	Topic   string
	// Key names the columns of the record's key: one as plain text, several as a
	// JSON object. Rows without a key are dealt to the partitions in turn.
	Key []string
	// Compression is "none", the default and the cheapest to write, or "snappy",
	// "lz4", "zstd" or "gzip".
	Compression string
	// IDPrefix starts every group and transactional id: "streamd" by default.
	IDPrefix string
	// TransactionTimeout bounds the time to write one partition of a batch: five
	// minutes by default. A pipeline that dies and is not restarted can hold up
	// read-committed consumers for this long.
	TransactionTimeout time.Duration
	// ContinueOnDataLoss writes a batch in doubt again, perhaps doubling its rows,
	// when the brokers no longer have its markers. By default that is an error.
	ContinueOnDataLoss bool
	Security           Security
}

const (
	defaultPrefix             = "streamd"
	defaultTransactionTimeout = 5 * time.Minute
)

var codecs = map[string]compress.Compression{
	"": compress.None, "none": compress.None,
	"gzip": compress.Gzip, "snappy": compress.Snappy, "lz4": compress.Lz4, "zstd": compress.Zstd,
}

func (c SourceConfig) check() error {
	if _, err := c.Start.parse(); err != nil {
		return optionError("start", "must be earliest, latest, %v", err)
	}
	if _, err := c.End.parse(); err != nil {
		return optionError("end", "must be latest, %v", err)
	}
	if c.End == Earliest {
		return optionError("end", "cannot be earliest")
	}
	return checkConnection(c.Brokers, c.Topic, c.Security)
}

func (c SinkConfig) check() error {
	if _, known := codecs[c.Compression]; !known {
		return optionError("compression", "must be one of none, snappy, lz4, zstd, gzip, not %q", c.Compression)
	}
	if t := c.TransactionTimeout; t != 0 && (t < time.Millisecond || t > 24*time.Hour) {
		return optionError("transaction_timeout", "must be between 1ms and 24h")
	}
	return checkConnection(c.Brokers, c.Topic, c.Security)
}

var topicName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

func checkConnection(brokers []string, topic string, security Security) error {
	if len(brokers) == 0 {
		return optionError("brokers", "is required")
	}
	for i, broker := range brokers {
		// The message leaves out the entry, which may be a URL with a password.
		if !isAddress(broker) {
			return optionError("brokers", "must list host:port, with no scheme or login, and entry %d does not", i+1)
		}
	}
	if topic == "" {
		return optionError("topic", "is required")
	}
	if !topicName.MatchString(topic) {
		return optionError("topic", "must be one name of letters, digits, '.', '_' and '-', not %q", topic)
	}
	return security.check()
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

func optionError(name, format string, args ...any) error {
	return &table.OptionError{Name: name, Problem: fmt.Sprintf(format, args...)}
}
