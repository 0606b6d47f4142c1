package kafka

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/segmentio/kafka-go/sasl"

	"github.com/streamd/streamd/connectors/internal/login"
	"github.com/streamd/streamd/internal/storage"
)

// Amazon MSK takes, as an OAUTHBEARER token, a URL that is signed with AWS credentials. Nobody fetches the URL.

// mskBroker matches the address of one of MSK's brokers, and captures its region.
var mskBroker = regexp.MustCompile(`^[\w.-]+\.kafka(?:-serverless)?\.([a-z]{2}(?:-[a-z]+)+-\d+)\.amazonaws\.com(?:\.cn)?(?::\d+)?$`)

var regionName = regexp.MustCompile(`^[a-z0-9-]+$`)

func (s Security) regionOf(brokers []string) string {
	var named string
	if match := mskBroker.FindStringSubmatch(brokers[0]); match != nil {
		named = match[1]
	}
	return cmp.Or(s.Region, named, os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"))
}

func (s Security) checkIAM(brokers []string) error {
	switch {
	case s.User != "" || s.Password != "":
		return optionError("sasl", "'%s' takes access_key and secret_key, and no user or password", AWSMSKIAM)
	case (s.AccessKey == "") != (s.SecretKey == ""):
		return optionError("secret_key", "and access_key go together")
	case !regionName.MatchString(s.regionOf(brokers)):
		return optionError("region", "must name the cluster's region, such as 'eu-west-1'")
	}
	return s.checkRecipients(brokers...)
}

// checkRecipients keeps streamd serve from sending its own AWS login to brokers that are not MSK's. Whoever gets a token can use it
// at any cluster in the region.
func (s Security) checkRecipients(brokers ...string) error {
	if s.confinement != nil && s.AccessKey == "" && slices.ContainsFunc(brokers, func(b string) bool { return !mskBroker.MatchString(b) }) {
		return optionError("access_key", "is required for brokers that are not MSK's, or they would be sent the server's own login")
	}
	return nil
}

// iamTokens returns a function that signs a new token for each connection.
func (s Security) iamTokens(brokers []string) tokenFunc {
	region := s.regionOf(brokers)
	source := sync.OnceValues(storage.S3Config{AccessKey: s.AccessKey, SecretKey: s.SecretKey, SessionToken: s.SessionToken}.Credentials)
	return func(ctx context.Context) (string, error) {
		// A cluster may advertise other hosts than the table names.
		if err := s.checkRecipients(sasl.MetadataFromContext(ctx).Host); err != nil {
			return "", loginError{err}
		}
		provider, err := source()
		if err != nil {
			return "", loginError{err}
		}
		keys, err := provider.GetWithContext(&credentials.CredContext{Client: login.Client(dialTimeout)})
		if err != nil {
			return "", fmt.Errorf("cannot get the credentials of the AWS role: %w", err)
		}
		return iamToken(ctx, aws.Credentials{AccessKeyID: keys.AccessKeyID, SecretAccessKey: keys.SecretAccessKey, SessionToken: keys.SessionToken}, region)
	}
}

func iamToken(ctx context.Context, keys aws.Credentials, region string) (string, error) {
	const digestOfNothing = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
	query := url.Values{"Action": {"kafka-cluster:Connect"}, "X-Amz-Expires": {"900"}}
	request := &http.Request{
		Method: http.MethodGet, Header: http.Header{},
		URL: &url.URL{Scheme: "https", Host: "kafka." + region + ".amazonaws.com", Path: "/", RawQuery: query.Encode()},
	}
	signed, _, err := v4.NewSigner().PresignHTTP(ctx, keys, request, digestOfNothing, "kafka-cluster", region, time.Now())
	return base64.RawURLEncoding.EncodeToString([]byte(signed + "&User-Agent=" + clientID)), err
}
