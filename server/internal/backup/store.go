package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
)

// Store is a folder, which holds the files of a backup or further folders.
type Store interface {
	fmt.Stringer
	// Prepare fails unless there are no files yet.
	Prepare(ctx context.Context) error
	// Put returns once the file is durable, and keeps no hold on content. The file is never seen in part.
	Put(ctx context.Context, name string, content []byte) error
	// Get returns up to so many bytes of a file, or an error with fs.ErrNotExist.
	Get(ctx context.Context, name string, most int64) ([]byte, error)
	// Remove takes a file, or an empty folder.
	Remove(ctx context.Context, name string) error
	// List returns what is directly in the folder, which is nothing if that doesn't exist.
	List(ctx context.Context) ([]Listed, error)
	// Folder returns one that is in this one, or with ".." the one that this is in.
	Folder(name string) Store
}

// Listed is a file or a folder.
type Listed struct {
	Name     string
	IsFolder bool
	Bytes    int64
	Modified time.Time
}

// OpenStore takes a directory or s3://BUCKET/PREFIX. An empty s3Endpoint leaves that to the usual variables.
func OpenStore(location, s3Endpoint string) (Store, error) {
	switch scheme, path, isURL := strings.Cut(location, "://"); {
	case !isURL && s3Endpoint != "":
		return nil, fmt.Errorf("an S3 endpoint goes with s3://BUCKET/PREFIX, but %q is a directory", location)
	case !isURL:
		return directory(location), nil
	case scheme == "s3":
		return openBucket(path, s3Endpoint)
	default:
		return nil, fmt.Errorf("a backup's place is a directory or s3://BUCKET/PREFIX, not a %.20q URL", scheme)
	}
}

func notEmpty(store Store) error {
	return fmt.Errorf("%s is not empty: backups need a place of their own", store)
}

// partialSuffix ends the name of a file that is being written, or whose writer was killed.
const partialSuffix = ".partial"

// directory keeps its files from other users.
type directory string

func (d directory) String() string { return string(d) }

func (d directory) Prepare(context.Context) error {
	if err := makeDirectory(filepath.Clean(string(d))); err != nil {
		return err
	}
	entries, err := d.entries()
	if len(entries) > 0 {
		return notEmpty(d)
	}
	return err
}

// entries leaves out the folder that a new file system comes with, and that only root may read.
func (d directory) entries() ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(string(d))
	return slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return e.IsDir() && e.Name() == "lost+found" }), err
}

// makeDirectory is os.MkdirAll, but what it makes outlasts a power cut.
func makeDirectory(path string) error {
	parent := filepath.Dir(path)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || parent == path {
		return err
	}
	if err := makeDirectory(parent); err != nil {
		return err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	return syncDirectory(parent)
}

func syncDirectory(path string) error {
	if runtime.GOOS == "windows" {
		return nil // It has no such call.
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func (d directory) Put(_ context.Context, name string, content []byte) error {
	path := filepath.Join(string(d), name)
	if _, err := os.Lstat(path); err == nil {
		return &fs.PathError{Op: "create", Path: path, Err: fs.ErrExist}
	}
	file, err := os.CreateTemp(string(d), name+".*"+partialSuffix)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return syncDirectory(string(d))
}

func (d directory) Get(_ context.Context, name string, most int64) ([]byte, error) {
	file, err := os.Open(filepath.Join(string(d), name))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	content := bytes.NewBuffer(make([]byte, 0, max(0, min(info.Size(), most))+bytes.MinRead))
	_, err = content.ReadFrom(io.LimitReader(file, most))
	return content.Bytes(), err
}

func (d directory) Remove(_ context.Context, name string) error {
	return os.Remove(filepath.Join(string(d), name))
}

func (d directory) List(context.Context) (listed []Listed, err error) {
	entries, err := d.entries()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		info, err := entry.Info()
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		listed = append(listed, Listed{Name: entry.Name(), IsFolder: entry.IsDir(), Bytes: info.Size(), Modified: info.ModTime()})
	}
	return listed, err
}

func (d directory) Folder(name string) Store {
	path := filepath.Clean(string(d))
	// A link to a backup's folder is not beside the rest of its chain.
	if info, err := os.Lstat(path); name == ".." && err == nil && info.Mode()&fs.ModeSymlink != 0 {
		if target, err := filepath.EvalSymlinks(path); err == nil {
			path = target
		}
	}
	return directory(filepath.Join(path, name))
}
