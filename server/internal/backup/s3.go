package backup

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// bucket puts each file in one request, so an interrupted backup leaves no unfinished uploads to be paid for.
type bucket struct {
	client *minio.Client
	name   string
	// prefix is empty, or ends with a slash.
	prefix string

	timeouts s3Timeouts
	// answered is set once the server has been heard from.
	answered *atomic.Bool
}

func openBucket(path, endpoint string) (Store, error) {
	b := &bucket{timeouts: s3Timeouts{stall: stallTimeout, retry: retryTime}, answered: new(atomic.Bool)}
	if b.name, b.prefix, _ = strings.Cut(strings.TrimRight(path, "/")+"/", "/"); b.name == "" {
		return nil, errors.New("an S3 URL needs a bucket, as in s3://BUCKET/PREFIX")
	}
	server, err := url.Parse(cmp.Or(endpoint, os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), "https://s3.amazonaws.com"))
	if err != nil || server.Scheme != "http" && server.Scheme != "https" || server.User != nil || strings.Trim(server.Path, "/") != "" {
		return nil, errors.New("the S3 endpoint must be https://HOST[:PORT] or http://HOST[:PORT]")
	}
	trust, err := loadTrust()
	if err != nil {
		return nil, err
	}
	keys, err := findCredentials(server, trust)
	if err != nil {
		return nil, err
	}
	return b, b.connect(server, trust, keys)
}

func (b *bucket) connect(server *url.URL, trust *tls.Config, keys *credentials.Credentials) error {
	transport, err := newTransport(trust, b.timeouts.stall)
	if err != nil {
		return err
	}
	b.client, err = minio.New(server.Host, &minio.Options{
		Creds: keys, Secure: server.Scheme == "https", Region: cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")), Transport: transport,
		MaxRetries: 2, // The client needs a second try to correct its region. The rest are left to try.
	})
	return err
}

func (b *bucket) String() string { return strings.TrimSuffix("s3://"+b.name+"/"+b.prefix, "/") }

func (b *bucket) explain(name string, err error) error {
	if err == nil {
		return nil
	}
	if answer := minio.ToErrorResponse(err); answer.Code == minio.NoSuchKey {
		err = fs.ErrNotExist
	} else if answer.StatusCode == http.StatusForbidden {
		err = deniedError{err}
	}
	return fmt.Errorf("%s/%s: %w", b, name, err)
}

// deniedError is an fs.ErrPermission in the server's own words.
type deniedError struct{ error }

func (deniedError) Is(target error) bool { return target == fs.ErrPermission }

func (b *bucket) Prepare(ctx context.Context) error {
	var taken bool
	err := b.try(ctx, "", func() error {
		for object := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: b.prefix, Recursive: true, MaxKeys: 2}) {
			if object.Err != nil {
				return object.Err
			}
			// Consoles show a folder by an empty object with its name.
			if taken = object.Key != b.prefix; taken {
				break
			}
		}
		return ctx.Err()
	})
	if taken {
		return notEmpty(b)
	}
	return err
}

func (b *bucket) Put(ctx context.Context, name string, content []byte) error {
	return b.try(ctx, name, func() error {
		options := minio.PutObjectOptions{DisableMultipart: true, SendContentMd5: true}
		_, err := b.client.PutObject(ctx, b.name, b.prefix+name, bytes.NewReader(content), int64(len(content)), options)
		return err
	})
}

func (b *bucket) Get(ctx context.Context, name string, most int64) ([]byte, error) {
	d := &download{client: minio.Core{Client: b.client}, bucket: b.name, key: b.prefix + name, most: most}
	if err := b.try(ctx, name, func() error { return d.resume(ctx) }); err != nil {
		return nil, err
	}
	return d.content.Bytes(), nil
}

func (b *bucket) Remove(ctx context.Context, name string) error {
	return b.try(ctx, name, func() error { return b.client.RemoveObject(ctx, b.name, b.prefix+name, minio.RemoveObjectOptions{}) })
}

func (b *bucket) List(ctx context.Context) (listed []Listed, err error) {
	err = b.try(ctx, "", func() error {
		listed = nil
		for object := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: b.prefix}) {
			if object.Err != nil {
				return object.Err
			}
			if name, isFolder := strings.CutSuffix(strings.TrimPrefix(object.Key, b.prefix), "/"); name != "" {
				listed = append(listed, Listed{Name: name, IsFolder: isFolder, Bytes: object.Size, Modified: object.LastModified})
			}
		}
		return ctx.Err()
	})
	if err != nil {
		return nil, err
	}
	return listed, nil
}

func (b *bucket) Folder(name string) Store {
	folder := *b
	if folder.prefix += name + "/"; name == ".." {
		folder.prefix = b.prefix[:strings.LastIndex(strings.TrimSuffix(b.prefix, "/"), "/")+1]
	}
	return &folder
}
