package kafka_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"maps"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streamd/streamd/connectors/kafka"
	"github.com/streamd/streamd/internal/kafkatest"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/table"
	"github.com/streamd/streamd/stream/connector"
)

const secret = "hunter2"

func with(base table.Options, pairs ...string) table.Options {
	options := maps.Clone(base)
	for i := 0; i < len(pairs); i += 2 {
		options[pairs[i]] = pairs[i+1]
	}
	return options
}

func keepsSecret(t *testing.T, err error) {
	t.Helper()
	if strings.Contains(err.Error(), secret) {
		t.Fatalf("the error shows the secret: %v", err)
	}
}

func TestWrongOptions(t *testing.T) {
	base := table.Options{"brokers": "127.0.0.1:1, 127.0.0.1:2", "topic": "t"}
	for _, c := range []struct{ name, value, blamed, phrase string }{
		{"brokers", " ", "brokers", "required"},
		{"brokers", "a:1,SASL_SSL://me:" + secret + "@b:2", "brokers", "entry 2"},
		{"brokers", "a:port", "brokers", "host:port"},
		{"topic", "", "topic", "required"},
		{"topic", "a,b", "topic", "one name"},
		{"format", "xml", "format", "json"},
		{"format", "avro", "registry", "required"},
		{"topic_pattern", "a.*", "topic_pattern", "with topic"},
		{"max_rate", "fast", "max_rate", "number"},
		{"token", secret, "sasl", "oauthbearer"},
		{"start", "yesterday", "start", "earliest, latest, a time"},
		{"start", "1700000000", "start", "a time such as"},
		{"start", "0:1,0:2", "start", "each partition's offset"},
		{"end", "Earliest", "end", "cannot be"},
		{"key", "n,m", "key", `"m"`},
		{"compression", "brotli", "compression", "zstd"},
		{"on_data_loss", "skip", "on_data_loss", "fail, continue"},
		{"transaction_timeout", "60", "transaction_timeout", "duration"},
		{"transaction_timeout", "25h", "transaction_timeout", "between"},
		{"tls", "yes", "tls", "true"},
		{"tls_cert", "c.pem", "tls_key", "required"},
		{"sasl", "PLAIN", "user", "required"},
		{"password", secret, "sasl", "scram-sha-256"},
	} {
		spec := table.Spec{Columns: numbers, Options: with(base, c.name, c.value)}
		_, sourceErr := kafka.Connector.Source(spec)
		_, sinkErr := kafka.Connector.Sink(spec)
		err, ok := errors.AsType[*table.OptionError](errors.Join(sourceErr, sinkErr))
		if !ok || err.Name != c.blamed || !strings.Contains(err.Problem, c.phrase) {
			t.Fatalf("%s %q: got %v, want %s blamed with %q", c.name, c.value, err, c.blamed, c.phrase)
		}
		keepsSecret(t, err)
	}
	for _, start := range []string{"LATEST", "2026-01-31", "2026-01-31 09:00:00.5", "2026-01-31T09:00:00+01:00", "0:1, 1:2"} {
		_, err := kafka.Connector.Source(table.Spec{Options: with(base, "start", start)})
		must(t, err)
	}
}

func TestAKeyColumnMakesASinkKeyedAsTheOptionDoes(t *testing.T) {
	plain, keyed := kafka.Sink(kafka.SinkConfig{}), kafka.Sink(kafka.SinkConfig{Key: []string{numbers[0].Name}})
	withKey := append(record.Schema{{Name: "_key", Type: record.Type{Kind: record.String}}}, numbers...)
	equal(t, []bool{plain.Properties(numbers).Upserts, plain.Properties(withKey).Upserts, keyed.Properties(numbers).Upserts}, []bool{false, true, true})
}

func TestWrongConfigFailsOpen(t *testing.T) {
	failsWith(t, kafka.Source(kafka.SourceConfig{Topic: "t"}).Open(t.Context(), nil), "'brokers' is required")
	sink := kafka.Sink(kafka.SinkConfig{Brokers: []string{"127.0.0.1:1"}, Topic: "t", Key: []string{"kk"}})
	failsWith(t, sink.Open(t.Context(), newOutput(texts), connector.Resume{}), `"kk"`, "not a column")
}

// selfSigned writes cert.pem and key.pem, which serve as authority, broker and client.
func selfSigned(t *testing.T, dir string) *tls.Config {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})
	must(t, os.WriteFile(filepath.Join(dir, "cert.pem"), certPEM, 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "key.pem"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	clients := x509.NewCertPool()
	clients.AppendCertsFromPEM(certPEM)
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{cert}, PrivateKey: private}},
		ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: clients,
	}
}

// This also pins the hook that every request depends on: kafka-go documents
// RawExchanger for SASL only, but gives any request an authenticated connection.
func TestMutualTLSAndSASL(t *testing.T) {
	t.Parallel()
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		t.Run(mechanism, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			cluster := kafkatest.Embedded(t, kfake.TLS(selfSigned(t, dir)), kfake.EnableSASL(), kfake.Superuser(mechanism, "me", secret), kfake.SeedTopics(1, "t"))
			good := table.Options{
				"brokers": strings.Join(cluster.ListenAddrs(), ","), "topic": "t", "key": "n",
				"tls_ca": "cert.pem", "tls_cert": "cert.pem", "tls_key": "key.pem", "sasl": mechanism, "user": "me", "password": secret,
			}
			open := func(options table.Options) (connector.Source, error) {
				source, err := kafka.Connector.Source(table.Spec{Options: options, Dir: dir})
				must(t, err)
				t.Cleanup(func() { source.Close() })
				return source, source.Open(t.Context(), nil)
			}

			sink, err := kafka.Connector.Sink(table.Spec{Columns: numbers, Options: good, Dir: dir})
			must(t, err)
			defer sink.Close()
			r := run{t, sink, newOutput(numbers)}
			must(t, r.open(0, 0))
			must(t, r.publish(1, 0, rowsOf(1, 2)))
			source, err := open(good)
			must(t, err)
			equal(t, drain(t, source, 0), []int64{1, 2})

			for phrase, options := range map[string]table.Options{
				"option tls_ca":        with(good, "tls_ca", ""),
				"options tls_cert and": with(good, "tls_cert", "", "tls_key", ""),
				"no such file":         with(good, "tls_key", secret),
				"no PEM certificate":   with(good, "tls_ca", "key.pem"),
			} {
				_, err := open(options)
				failsWith(t, err, phrase)
				keepsSecret(t, err)
			}

			// Left to itself the embedded broker hangs up on a wrong password. Kafka says why.
			cluster.ControlKey(kmsg.SASLAuthenticate.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
				cluster.KeepControl()
				resp := req.ResponseKind().(*kmsg.SASLAuthenticateResponse)
				resp.ErrorCode, resp.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new(secret)
				return resp, nil, true
			})
			_, err = open(good)
			failsWith(t, err, "refused the login")
			keepsSecret(t, err)
		})
	}
}
