package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/minio/minio-go/v7"
)

// upload is a copy of a file that is not visible yet.
type upload struct {
	ID    string    `json:"id"`
	ETag  string    `json:"etag"` // of its one part
	Begun time.Time `json:"begun"`
}

const (
	uploadSuffix = ".upload"
	// uploadLife is how long an unfinished upload is sure to be kept. MinIO drops one after a day, and
	// Amazon's lifecycle rules cannot do so sooner.
	uploadLife = 23 * time.Hour
	usualFile  = 128 << 20
)

// Move stands in for the rename that S3 lacks. A plain copy would be made again after a crash, even if a reader had already consumed
// and deleted the first copy. So Move copies with a multipart upload, whose id it stores in a note beside the source file. The copy
// appears only when the upload is completed, and an upload can be completed only once.
func (b bucket) Move(ctx context.Context, from, to string) error {
	u, err := b.uploadOf(ctx, from, to)
	if err != nil {
		return err
	}
	// The source file is removed before its note. So if the file still exists, no earlier note has been removed, and u is its only upload.
	if _, err := b.Stat(ctx, from); err != nil {
		return err
	}
	err = b.do(ctx, "move", from, usualFile, func(ctx context.Context, s3 *minio.Core) error {
		_, err := s3.CompleteMultipartUpload(ctx, b.name, b.key(to), u.ID, []minio.CompletePart{{PartNumber: 1, ETag: u.ETag}}, minio.PutObjectOptions{})
		return err
	})
	if answer, _ := errors.AsType[minio.ErrorResponse](err); answer.Code == minio.NoSuchUpload {
		err = b.checkCompleted(ctx, u, from, to)
	}
	if err == nil {
		err = b.Remove(ctx, from)
	}
	if err != nil {
		return err
	}
	return b.Remove(ctx, from+uploadSuffix)
}

// uploadOf returns the upload that was noted for a file, and begins one if there is none.
func (b bucket) uploadOf(ctx context.Context, from, to string) (upload, error) {
	note := from + uploadSuffix
	if noted, err := Exists(ctx, b, note); err != nil {
		return upload{}, err
	} else if noted {
		return GetJSON[upload](ctx, b, note)
	}
	if _, err := b.Stat(ctx, from); err != nil {
		return upload{}, err
	}
	u := upload{Begun: time.Now()}
	err := b.do(ctx, "move", from, usualFile, func(ctx context.Context, s3 *minio.Core) (err error) {
		if u.ID == "" {
			u.ID, err = s3.NewMultipartUpload(ctx, b.name, b.key(to), minio.PutObjectOptions{})
			if err != nil {
				return err
			}
		}
		part, err := s3.CopyObjectPart(ctx, b.name, b.key(from), b.name, b.key(to), u.ID, 1, 0, -1, nil)
		u.ETag = part.ETag
		if err == nil && u.ETag == "" {
			return errCutOff // a copy that fails midway has answered 200 already
		}
		return err
	})
	if err == nil {
		err = PutJSON(ctx, b, note, u)
	}
	if errors.Is(err, fs.ErrExist) {
		return GetJSON[upload](ctx, b, note)
	}
	return u, err
}

// checkCompleted is called when an upload no longer exists. It returns an error unless the upload was
// surely completed, and did not just expire.
func (b bucket) checkCompleted(ctx context.Context, u upload, from, to string) error {
	if time.Since(u.Begun) < uploadLife {
		return nil
	}
	if visible, err := Exists(ctx, b, to); visible || err != nil {
		return err
	}
	return fmt.Errorf("%s was being published at %s, too long ago to tell whether it appeared and a reader took it away. "+
		"If one did, delete %s; if not, delete %s", b.Path(to), u.Begun.UTC().Format(time.RFC3339), b.Path(from), b.Path(from+uploadSuffix))
}
