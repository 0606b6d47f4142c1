// Package s3test gives tests a bucket on the S3 server that STREAMD_TEST_S3 names.
package s3test

import (
	"crypto/rand"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/streamd/streamd/internal/storage"
)

// Bucket returns a new bucket as s3://NAME and how to reach it, or skips the test.
func Bucket(t testing.TB) (string, storage.S3Config) {
	t.Helper()
	server, err := url.Parse(os.Getenv("STREAMD_TEST_S3"))
	if err != nil || server.Host == "" {
		t.Skip("needs an S3 server: run it under integration/s3.sh")
	}
	secret, _ := server.User.Password()
	config := storage.S3Config{Endpoint: "http://" + server.Host, Region: "us-east-1", AccessKey: server.User.Username(), SecretKey: secret}
	name := "test-" + strings.ToLower(rand.Text()[:12])
	client, err := minio.New(server.Host, &minio.Options{Creds: credentials.NewStaticV4(config.AccessKey, secret, ""), Region: config.Region})
	if err == nil {
		err = client.MakeBucket(t.Context(), name, minio.MakeBucketOptions{})
	}
	if err != nil {
		t.Fatal(err)
	}
	return "s3://" + name, config
}

// Environment is Bucket, with the settings put in the environment of the test and its children.
func Environment(t testing.TB) string {
	t.Helper()
	location, config := Bucket(t)
	t.Setenv("AWS_ENDPOINT_URL_S3", config.Endpoint)
	t.Setenv("AWS_REGION", config.Region)
	t.Setenv("AWS_ACCESS_KEY_ID", config.AccessKey)
	t.Setenv("AWS_SECRET_ACCESS_KEY", config.SecretKey)
	t.Setenv("AWS_SESSION_TOKEN", "")
	return location
}
