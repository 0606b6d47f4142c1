package storage

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

// bucket is a Tree under a prefix of an S3 bucket.
type bucket struct {
	client       *s3Client
	name, prefix string
}

func openS3(location string, config S3Config) (Tree, error) {
	name, prefix, _ := strings.Cut(strings.TrimPrefix(location, s3Scheme), "/")
	// The error does not quote the name, which may be part of a login such as KEY:SECRET@host.
	if s3utils.CheckValidBucketName(name) != nil || strings.Contains(name, ":") && strings.Contains(prefix, "@") {
		return nil, errors.New("s3:// must be followed by the name of a bucket, with no login or host")
	}
	client, err := clientFor(config)
	return bucket{client, name, prefix}, err
}

func (b bucket) key(name string) string { return path.Join("/", b.prefix, name)[1:] }

// folder returns what the keys in a folder start with.
func (b bucket) folder(name string) string { return strings.TrimPrefix(b.key(name)+"/", "/") }

func (b bucket) Path(name string) string { return s3Scheme + path.Join(b.name, b.key(name)) }

func (b bucket) do(ctx context.Context, op, name string, bytes int64, request func(context.Context, *minio.Core) error) error {
	if err := b.client.persist(ctx, bytes, request); err != nil {
		return &fs.PathError{Op: op, Path: b.Path(name), Err: err}
	}
	return nil
}

// creatorHeader holds a random id for each call of Create. If a retry finds that the file exists, the
// id shows whether an earlier try wrote it and lost the response.
const creatorHeader = "X-Amz-Meta-Streamd-Creator"

// Create makes one PUT, since not every server applies the condition to an upload in parts.
func (b bucket) Create(ctx context.Context, name string, write func(io.Writer) error) error {
	body := newSpool()
	defer body.close()
	if err := write(body); err != nil {
		return err
	}
	creator, tries := rand.Text(), 0
	options := minio.PutObjectOptions{UserMetadata: map[string]string{creatorHeader: creator}, DisableContentSha256: true}
	options.SetMatchETagExcept("*")
	return b.do(ctx, "create", name, body.size, func(ctx context.Context, s3 *minio.Core) error {
		tries++
		_, err := s3.PutObject(ctx, b.name, b.key(name), body.reader(), body.size, body.checksum(), "", options)
		if minio.ToErrorResponse(err).StatusCode != http.StatusPreconditionFailed {
			return err
		}
		if tries > 1 {
			if found, err := s3.StatObject(ctx, b.name, b.key(name), minio.StatObjectOptions{}); err != nil || found.Metadata.Get(creatorHeader) == creator {
				return err
			}
		}
		return fs.ErrExist
	})
}

// list returns the entries under a folder's prefix. With MaxKeys 1, it returns only the first.
func (b bucket) list(ctx context.Context, folder string, options minio.ListObjectsOptions) (entries []Entry, err error) {
	options.Prefix = b.folder(folder)
	err = b.do(ctx, "list", folder, 0, func(ctx context.Context, s3 *minio.Core) error {
		for object := range s3.ListObjectsIter(ctx, b.name, options) {
			if object.Err != nil {
				return object.Err
			}
			name := strings.TrimPrefix(object.Key, options.Prefix)
			entries = append(entries, Entry{Name: name, Size: object.Size, Modified: object.LastModified, Folder: strings.HasSuffix(object.Key, "/")})
			if options.MaxKeys == 1 {
				return nil
			}
			if options.Recursive { // so that another try goes on from here
				options.StartAfter = object.Key
			}
		}
		return ctx.Err()
	})
	return entries, err
}

func (b bucket) List(ctx context.Context, folder string) (names []string, err error) {
	entries, err := b.list(ctx, folder, minio.ListObjectsOptions{})
	for _, e := range entries {
		if !e.Folder {
			names = append(names, e.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

func (b bucket) Walk(ctx context.Context, enter func(name string) bool) ([]Entry, error) {
	entries, err := b.list(ctx, "", minio.ListObjectsOptions{Recursive: true})
	entries = slices.DeleteFunc(entries, func(e Entry) bool {
		for i, c := range e.Name {
			if c == '/' && !enter(e.Name[:i]) {
				return true
			}
		}
		return e.Folder || !enter(e.Name)
	})
	if i := slices.IndexFunc(entries, func(e Entry) bool { return !fs.ValidPath(e.Name) }); i >= 0 {
		return nil, fmt.Errorf("the key %q under %s has an empty, . or .. part; rename it", entries[i].Name, b.Path(""))
	}
	return entries, err
}

// Stat takes a prefix that ends in a slash for a folder, even while it holds nothing.
func (b bucket) Stat(ctx context.Context, name string) (e Entry, err error) {
	folder := b.key(name) == "" || name == "" && strings.HasSuffix(b.prefix, "/")
	if !folder {
		err = b.do(ctx, "stat", name, 0, func(ctx context.Context, s3 *minio.Core) error {
			object, err := s3.StatObject(ctx, b.name, b.key(name), minio.StatObjectOptions{})
			e = Entry{Name: name, Size: object.Size, Modified: object.LastModified}
			return err
		})
		if !errors.Is(err, fs.ErrNotExist) {
			return e, err
		}
	}
	if below, listErr := b.list(ctx, name, minio.ListObjectsOptions{Recursive: true, MaxKeys: 1}); listErr != nil || len(below) > 0 || folder {
		return Entry{Name: name, Folder: true}, listErr
	}
	return Entry{}, err
}

func (b bucket) Remove(ctx context.Context, name string) error {
	return b.do(ctx, "remove", name, 0, func(ctx context.Context, s3 *minio.Core) error {
		return s3.RemoveObject(ctx, b.name, b.key(name), minio.RemoveObjectOptions{})
	})
}

// Sync has nothing to do: an object is durable before it is seen.
func (bucket) Sync(context.Context, string) error { return nil }
