package integrity

import (
	"io"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// withoutLock spares a store that is only read its LOCK file, which Pebble would create. The data directory is locked.
type withoutLock struct{ vfs.FS }

func (*withoutLock) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }

// withoutWALs hides a store's write-ahead logs.
type withoutWALs struct{ vfs.FS }

func (f *withoutWALs) List(folder string) ([]string, error) {
	names, err := f.FS.List(folder)
	return slices.DeleteFunc(names, IsWAL), err
}

// silent is the log of a store that is only read. Whatever goes wrong there is also returned as an error.
type silent struct{}

func (silent) Infof(string, ...any)  {}
func (silent) Errorf(string, ...any) {}
func (silent) Fatalf(string, ...any) {}
