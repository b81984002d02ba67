package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/minio/minio-go/v7"
)

var errNotResumed = errors.New("the object changed during its download, or the server sent another part of it than was asked for")

// download reads up to most bytes of one version of an object, in as many requests as that takes.
type download struct {
	client      minio.Core
	bucket, key string
	most        int64

	content bytes.Buffer
	// etag names the version that content is from.
	etag string
	// furthest is the most that content has held. Only passing it is progress, or a download could start again for ever.
	furthest int
}

// resume asks for the rest. Unless the answer is certain to be that, the download starts again.
func (d *download) resume(ctx context.Context) error {
	var options minio.GetObjectOptions
	have := int64(d.content.Len())
	resuming := have > 0 && d.etag != ""
	if resuming {
		if err := errors.Join(options.SetRange(have, 0), options.SetMatchETag(d.etag)); err != nil {
			return err
		}
	}
	body, info, header, err := d.client.GetObject(ctx, d.bucket, d.key, options)
	if status := minio.ToErrorResponse(err).StatusCode; resuming && (status == http.StatusPreconditionFailed || status == http.StatusRequestedRangeNotSatisfiable) {
		d.content.Reset()
		return errNotResumed
	} else if err != nil {
		return err
	}
	defer body.Close()

	// Some servers ignore Range, and some If-Match.
	if sent := header.Get("Content-Range"); !resuming || sent == "" {
		d.content.Reset()
		d.content.Grow(int(max(0, min(info.Size, d.most))) + bytes.MinRead)
		d.etag = info.ETag
	} else if info.ETag != d.etag || !strings.HasPrefix(sent, fmt.Sprintf("bytes %d-", have)) {
		d.content.Reset()
		return errNotResumed
	}
	_, err = d.content.ReadFrom(io.LimitReader(body, d.most-int64(d.content.Len())))
	if err != nil && d.content.Len() > d.furthest {
		d.furthest = d.content.Len()
		return fmt.Errorf("%w: %w", errAdvanced, err)
	}
	return err
}
