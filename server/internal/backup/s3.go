package backup

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// bucket puts each file in one request, so an interrupted backup leaves no unfinished uploads to be paid for.
type bucket struct {
	client *minio.Client
	name   string
	// prefix is empty, or ends with a slash.
	prefix string
}

func openBucket(path, endpoint string) (Store, error) {
	b := new(bucket)
	if b.name, b.prefix, _ = strings.Cut(strings.TrimRight(path, "/")+"/", "/"); b.name == "" {
		return nil, errors.New("an S3 URL needs a bucket, as in s3://BUCKET/PREFIX")
	}
	server, err := url.Parse(cmp.Or(endpoint, os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), "https://s3.amazonaws.com"))
	if err != nil || server.Scheme != "http" && server.Scheme != "https" || server.User != nil || strings.Trim(server.Path, "/") != "" {
		return nil, errors.New("the S3 endpoint must be https://HOST[:PORT] or http://HOST[:PORT]")
	}
	// No provider here asks an instance's metadata address.
	keys := credentials.NewChainCredentials([]credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}})
	if found, err := keys.GetWithContext(nil); err != nil || found.SignerType.IsAnonymous() {
		return nil, errors.New("there are no S3 credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or put them in ~/.aws/credentials")
	}
	b.client, err = minio.New(server.Host, &minio.Options{
		Creds: keys, Secure: server.Scheme == "https", Region: cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")),
	})
	return b, err
}

func (b *bucket) String() string { return strings.TrimSuffix("s3://"+b.name+"/"+b.prefix, "/") }

func (b *bucket) explain(name string, err error) error {
	if err == nil {
		return nil
	}
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		err = fs.ErrNotExist
	}
	return fmt.Errorf("%s/%s: %w", b, name, err)
}

func (b *bucket) Prepare(ctx context.Context) error {
	for object := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: b.prefix, Recursive: true, MaxKeys: 2}) {
		if object.Err != nil {
			return b.explain("", object.Err)
		}
		// Consoles show a folder by an empty object with its name.
		if object.Key != b.prefix {
			return notEmpty(b)
		}
	}
	return ctx.Err()
}

func (b *bucket) Put(ctx context.Context, name string, content []byte) error {
	options := minio.PutObjectOptions{DisableMultipart: true, SendContentMd5: true}
	_, err := b.client.PutObject(ctx, b.name, b.prefix+name, bytes.NewReader(content), int64(len(content)), options)
	return b.explain(name, err)
}

func (b *bucket) Get(ctx context.Context, name string, most int64) ([]byte, error) {
	body, info, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.name, b.prefix+name, minio.GetObjectOptions{})
	if err != nil {
		return nil, b.explain(name, err)
	}
	defer body.Close()
	content, err := readUpTo(body, info.Size, most)
	return content, b.explain(name, err)
}

func (b *bucket) Remove(ctx context.Context, name string) error {
	return b.explain(name, b.client.RemoveObject(ctx, b.name, b.prefix+name, minio.RemoveObjectOptions{}))
}

func (b *bucket) List(ctx context.Context) (listed []Listed, err error) {
	for object := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: b.prefix}) {
		if object.Err != nil {
			return nil, b.explain("", object.Err)
		}
		if name, isFolder := strings.CutSuffix(strings.TrimPrefix(object.Key, b.prefix), "/"); name != "" {
			listed = append(listed, Listed{Name: name, IsFolder: isFolder, Bytes: object.Size, Modified: object.LastModified})
		}
	}
	return listed, ctx.Err()
}

func (b *bucket) Folder(name string) Store {
	folder := *b
	if folder.prefix += name + "/"; name == ".." {
		folder.prefix = b.prefix[:strings.LastIndex(strings.TrimSuffix(b.prefix, "/"), "/")+1]
	}
	return &folder
}
