package integrity

import (
	"io"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// withoutLock spares a store that is only read its LOCK file, which Pebble would create. The data directory is locked.
type withoutLock struct{ vfs.FS }

func (*withoutLock) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }

// manifestOnly hides a store's write-ahead logs. And since Pebble lists no tables if one is missing, it shows a table
// under every number that one may have had.
type manifestOnly struct{ vfs.FS }

// A table that is missing may be this much newer than any file that is left.
const numbersAhead = 10_000

func (f *manifestOnly) List(folder string) ([]string, error) {
	names, err := f.FS.List(folder)
	var newest uint64
	for _, name := range names {
		newest = max(newest, fileNumber(name))
	}
	names = slices.DeleteFunc(names, func(name string) bool { return IsWAL(name) || IsTable(name) })
	for number := range newest + numbersAhead {
		names = append(names, tableName(number))
	}
	return names, err
}

// silent is the log of a store that is only read. Whatever goes wrong there is also returned as an error.
type silent struct{}

func (silent) Infof(string, ...any)  {}
func (silent) Errorf(string, ...any) {}
func (silent) Fatalf(string, ...any) {}
