package kafka

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"
)

// Security says how to connect. The zero value is plain text with no login.
// Every process reads the files for itself, when it first connects.
type Security struct {
	// TLS encrypts the connections. Naming any of the files implies it.
	TLS bool
	// CAFile holds, as PEM, the authorities to trust in place of the system's.
	CAFile string
	// CertFile and KeyFile hold, as PEM, the client's identity for mutual TLS.
	CertFile, KeyFile string

	// SASL is how to log in with User and Password; empty for no login.
	SASL           Mechanism
	User, Password string
}

// Mechanism is a way to log in.
type Mechanism string

// The mechanisms. Plain sends the password itself, so use it with TLS.
const (
	Plain       Mechanism = "plain"
	ScramSHA256 Mechanism = "scram-sha-256"
	ScramSHA512 Mechanism = "scram-sha-512"
)

func (s Security) check() error {
	switch {
	case s.CertFile != "" && s.KeyFile == "":
		return optionError("tls_key", "is required with tls_cert")
	case s.KeyFile != "" && s.CertFile == "":
		return optionError("tls_cert", "is required with tls_key")
	case s.SASL == "" && s.User == "" && s.Password == "":
		return nil
	case s.SASL != Plain && s.SASL != ScramSHA256 && s.SASL != ScramSHA512:
		return optionError("sasl", "must be %s, %s or %s to log in", Plain, ScramSHA256, ScramSHA512)
	case s.User == "":
		return optionError("user", "is required with sasl")
	case s.Password == "":
		return optionError("password", "is required with sasl")
	}
	return nil
}

func (s Security) apply(t *kafkago.Transport) (err error) {
	switch s.SASL {
	case Plain:
		t.SASL = plain.Mechanism{Username: s.User, Password: s.Password}
	case ScramSHA256:
		t.SASL, err = scram.Mechanism(scram.SHA256, s.User, s.Password)
	case ScramSHA512:
		t.SASL, err = scram.Mechanism(scram.SHA512, s.User, s.Password)
	}
	if err != nil { // which quotes the password
		return errors.New("the user or the password has a character that SCRAM does not allow")
	}
	if s.TLS || s.CAFile != "" || s.CertFile != "" {
		t.TLS, err = s.tlsConfig()
	}
	return err
}

func (s Security) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{}
	if s.CAFile != "" {
		pem, err := os.ReadFile(s.CAFile)
		if err != nil {
			return nil, optionError("tls_ca", "must name a PEM file: %v", withoutPath(err))
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, optionError("tls_ca", "names a file with no PEM certificate in it")
		}
	}
	if s.CertFile != "" {
		identity, err := tls.LoadX509KeyPair(s.CertFile, s.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("options 'tls_cert' and 'tls_key' must name the PEM files of a certificate and its key: %w", withoutPath(err))
		}
		config.Certificates = []tls.Certificate{identity}
	}
	return config, nil
}

// withoutPath keeps a key that was given in place of its file's name out of a message.
func withoutPath(err error) error {
	if path, ok := errors.AsType[*fs.PathError](err); ok {
		return path.Err
	}
	return err
}
