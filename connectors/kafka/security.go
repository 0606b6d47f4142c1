package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"

	"github.com/streamd/streamd/connectors/internal/option"
	"github.com/streamd/streamd/internal/storage"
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

	// OAuthBearer takes its token from one of these: a function, a file that is read for
	// each connection, or an OAuth 2 server, to which User and Password are the client's id and secret.
	Token           func(context.Context) (string, error)
	TokenFile       string
	TokenURL, Scope string
	// Extensions are sent with that token. Confluent Cloud needs logicalCluster and identityPoolId.
	Extensions map[string]string

	// These are for AWSMSKIAM. The region is by default that in the first broker's name, and the credentials are found as for S3.
	Region, AccessKey, SecretKey, SessionToken string

	confinement *storage.Confinement
}

// Mechanism is a way to log in.
type Mechanism string

// The mechanisms. Plain and OAuthBearer send the secret itself, so use them with TLS.
// AWSMSKIAM, which is Amazon MSK's, implies TLS.
const (
	Plain       Mechanism = "plain"
	ScramSHA256 Mechanism = "scram-sha-256"
	ScramSHA512 Mechanism = "scram-sha-512"
	OAuthBearer Mechanism = "oauthbearer"
	AWSMSKIAM   Mechanism = "aws-msk-iam"
)

func (s Security) check(brokers []string) error {
	if err := checkExtensions(s.Extensions); err != nil {
		return err
	}
	switch {
	case s.CertFile != "" && s.KeyFile == "":
		return optionError("tls_key", "is required with tls_cert")
	case s.KeyFile != "" && s.CertFile == "":
		return optionError("tls_cert", "is required with tls_key")
	case (s.Token != nil || s.TokenFile != "" || s.TokenURL != "") != (s.SASL == OAuthBearer):
		return optionError("sasl", "'%s' goes with one of token, token_file and token_url", OAuthBearer)
	case len(s.Extensions) > 0 && s.SASL != OAuthBearer:
		return optionError("sasl", "must be '%s' with sasl_extensions", OAuthBearer)
	case s.SASL == AWSMSKIAM:
		return s.checkIAM(brokers)
	case s.Region != "" || s.AccessKey != "" || s.SecretKey != "" || s.SessionToken != "":
		return optionError("sasl", "must be '%s' with a region or AWS keys", AWSMSKIAM)
	case s.SASL == "" && s.User == "" && s.Password == "", s.Token != nil, s.TokenFile != "":
		return nil
	case s.SASL != Plain && s.SASL != ScramSHA256 && s.SASL != ScramSHA512 && s.SASL != OAuthBearer:
		return optionError("sasl", "must be %s, %s, %s, %s or %s to log in", Plain, ScramSHA256, ScramSHA512, OAuthBearer, AWSMSKIAM)
	case s.User == "":
		return optionError("user", "is required with sasl")
	case s.Password == "":
		return optionError("password", "is required with sasl")
	case s.TokenURL != "":
		return option.CheckURL("token_url", s.TokenURL)
	}
	return nil
}

func (s Security) apply(t *kafkago.Transport, brokers []string) (err error) {
	switch s.SASL {
	case Plain:
		t.SASL = plain.Mechanism{Username: s.User, Password: s.Password}
	case OAuthBearer:
		t.SASL = bearer{s.tokens(), s.Extensions}
	case AWSMSKIAM:
		t.SASL = bearer{tokens: s.iamTokens(brokers)}
	case ScramSHA256:
		t.SASL, err = scram.Mechanism(scram.SHA256, s.User, s.Password)
	case ScramSHA512:
		t.SASL, err = scram.Mechanism(scram.SHA512, s.User, s.Password)
	}
	if err != nil { // the library's error quotes the password
		return errors.New("the user or the password has a character that SCRAM does not allow")
	}
	if s.TLS || s.CAFile != "" || s.CertFile != "" || s.SASL == AWSMSKIAM {
		t.TLS, err = tlsConfig(s.confinement, "tls", s.CAFile, s.CertFile, s.KeyFile)
	}
	return err
}

// advice says what to look at when a broker refuses a login.
func (m Mechanism) advice() string {
	switch m {
	case AWSMSKIAM:
		return "check the option region, the AWS credentials, and that their policy allows kafka-cluster:Connect"
	case OAuthBearer:
		return "check the token, and the option sasl_extensions"
	}
	return "check the options sasl, user and password"
}

// tlsConfig reads the files of the options that start with prefix.
func tlsConfig(files *storage.Confinement, prefix, caFile, certFile, keyFile string) (*tls.Config, error) {
	config := &tls.Config{}
	if caFile != "" {
		pem, err := files.ReadFile(caFile)
		if err != nil {
			return nil, optionError(prefix+"_ca", "must name a PEM file: %v", withoutPath(err))
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, optionError(prefix+"_ca", "names a file with no PEM certificate in it")
		}
	}
	if certFile != "" {
		cert, certErr := files.ReadFile(certFile)
		key, keyErr := files.ReadFile(keyFile)
		identity, err := tls.X509KeyPair(cert, key)
		err = cmp.Or(certErr, keyErr, err)
		if err != nil {
			return nil, fmt.Errorf("options '%s_cert' and '%[1]s_key' must name the PEM files of a certificate and its key: %w", prefix, withoutPath(err))
		}
		config.Certificates = []tls.Certificate{identity}
	}
	return config, nil
}

// withoutPath removes the path from an error, in case the user gave a private key in place of its file's name.
func withoutPath(err error) error {
	if path, ok := errors.AsType[*fs.PathError](err); ok {
		return path.Err
	}
	return err
}
