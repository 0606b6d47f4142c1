package storage

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/streamd/streamd/internal/retry"
)

// S3Config says how to reach S3. What it leaves empty comes from the environment
// variables that AWS's own tools read.
type S3Config struct {
	Endpoint                           string // a URL; Amazon's by default
	Region                             string
	AccessKey, SecretKey, SessionToken string
}

const (
	// firstContact is how long a server that has never answered is waited for.
	firstContact = 4 * time.Second
	longestPause = time.Second
	// A request times out after stallTimeout, plus the time that its bytes would take at stallRate.
	stallTimeout = 30 * time.Second
	stallRate    = 256 << 10 // bytes a second
)

// s3Client is shared by all stores with the same settings.
type s3Client struct {
	core     func() (*minio.Core, error)
	server   *retry.Server
	answered atomic.Bool
}

var s3Clients sync.Map // S3Config to *s3Client

func clientFor(c S3Config) (*s3Client, error) {
	c.Endpoint = cmp.Or(c.Endpoint, os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), "https://s3.amazonaws.com")
	c.Region = cmp.Or(c.Region, os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"))
	c = c.withKeys()
	endpoint, err := url.Parse(c.Endpoint)
	isHTTP := err == nil && (endpoint.Scheme == "http" || endpoint.Scheme == "https")
	if !isHTTP || endpoint.Host == "" || len(endpoint.Path) > 1 || strings.ContainsAny(c.Endpoint, "@?#") {
		return nil, errors.New("the S3 endpoint must be http://HOST:PORT or https://HOST, with no login or path")
	}
	server := &retry.Server{Name: "S3 at " + c.Endpoint, First: 10 * time.Millisecond, Longest: longestPause}
	client, _ := s3Clients.LoadOrStore(c, &s3Client{server: server, core: sync.OnceValues(func() (*minio.Core, error) {
		login, err := c.Credentials()
		if err != nil {
			return nil, err
		}
		secure := endpoint.Scheme == "https"
		transport, err := minio.DefaultTransport(secure)
		if err != nil {
			return nil, err
		}
		return minio.NewCore(endpoint.Host, &minio.Options{Creds: login, Secure: secure, Region: c.Region, MaxRetries: 1, Transport: wholeAnswers{transport}})
	})})
	return client.(*s3Client), nil
}

// withKeys takes the environment's keys if c has none.
func (c S3Config) withKeys() S3Config {
	if c.AccessKey == "" && c.SecretKey == "" {
		c.AccessKey, c.SecretKey, c.SessionToken = os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("AWS_SECRET_ACCESS_KEY"), os.Getenv("AWS_SESSION_TOKEN")
	}
	return c
}

// Credentials returns the keys, or else those of the environment, a role or a profile. It asks a metadata
// service only if the environment says that there is one.
func (c S3Config) Credentials() (*credentials.Credentials, error) {
	c = c.withKeys()
	if c.AccessKey != "" && c.SecretKey != "" {
		return credentials.NewStaticV4(c.AccessKey, c.SecretKey, c.SessionToken), nil
	}
	role := cmp.Or(
		os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE"),
		os.Getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"),
		os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI"),
	)
	if role != "" || strings.EqualFold(os.Getenv("AWS_EC2_METADATA_DISABLED"), "false") {
		return credentials.NewIAM(""), nil
	}
	profile := credentials.NewFileAWSCredentials("", "")
	if keys, err := profile.GetWithContext(nil); err != nil || keys.AccessKeyID == "" {
		return nil, errors.New("there are no AWS credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, " +
			"or AWS_EC2_METADATA_DISABLED=false to use an EC2 instance's role")
	}
	return profile, nil
}

// unanswered is the error for a server that this process has never reached. The task that gets it may be retried.
type unanswered struct{ error }

func (unanswered) Retryable() bool { return true }
func (u unanswered) Unwrap() error { return u.error }

// persist makes a request that moves about so many bytes, until it succeeds or fails for good.
func (c *s3Client) persist(ctx context.Context, bytes int64, request func(context.Context, *minio.Core) error) error {
	core, err := c.core()
	if err != nil {
		return err
	}
	start := time.Now()
	return c.server.Persist(ctx, func() error {
		attempt, cancel := context.WithTimeout(ctx, stallTimeout+time.Duration(bytes/stallRate)*time.Second)
		defer cancel()
		err := request(attempt, core)
		// The client reports a 200 with no body in one of these two ways. It must not be mistaken for the end of a file.
		if errors.Is(err, io.EOF) || minio.ToErrorResponse(err).StatusCode == http.StatusOK {
			err = errCutOff
		}
		if slices.Contains(passingCodes, minio.ToErrorResponse(err).Code) { // the endpoint is right, and only busy
			c.answered.Store(true)
		}
		switch {
		case err != nil && ctx.Err() != nil:
			return ctx.Err()
		case !passing(err):
			c.answered.Store(true)
			return explain(err)
		case !c.answered.Load() && time.Since(start)+longestPause > firstContact:
			return unanswered{fmt.Errorf("cannot reach S3 at %s: %w", core.EndpointURL(), err)}
		default:
			return retry.Passing{Err: err, Quiet: !c.answered.Load()}
		}
	})
}

// passingCodes are S3's errors that another try may get past, under whatever status they come.
var passingCodes = []string{
	"SlowDown", "SlowDownRead", "SlowDownWrite", "ServiceUnavailable", "InternalError", "Throttling", "ThrottlingException", "RequestThrottled",
	"RequestLimitExceeded", "RequestTimeout", "IncompleteBody", "OperationAborted", "ConditionalRequestConflict",
}

func passing(err error) bool {
	if answer, ok := errors.AsType[minio.ErrorResponse](err); ok {
		return answer.StatusCode >= 500 && answer.StatusCode != http.StatusNotImplemented || answer.StatusCode == http.StatusTooManyRequests ||
			answer.StatusCode == http.StatusRequestTimeout || slices.Contains(passingCodes, answer.Code)
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, network := errors.AsType[*url.Error](err)
	return network && !untrusted && !errors.Is(err, http.ErrSchemeMismatch) || errors.Is(err, errCutOff) || errors.Is(err, context.DeadlineExceeded)
}

func explain(err error) error {
	switch answer := minio.ToErrorResponse(err); {
	case answer.Code == minio.NoSuchKey:
		return fs.ErrNotExist
	case answer.Code == minio.NoSuchBucket:
		return errors.New("the bucket does not exist")
	case answer.StatusCode == http.StatusForbidden || answer.Code == minio.AccessDenied:
		return fmt.Errorf("%w (%s); check the keys, and that they allow s3:ListBucket, s3:GetObject and, to write, s3:PutObject and s3:DeleteObject",
			fs.ErrPermission, answer.Code)
	}
	return err
}
