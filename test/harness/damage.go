package harness

import (
	"crypto/sha256"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"trestle/test/must"
)

// Damage is one thing that can happen to a file.
type Damage struct {
	Name string
	do   func(file *os.File, at int64) error
}

// The kinds of damage.
var (
	Flip = Damage{"flipped", func(file *os.File, at int64) error {
		b := make([]byte, 1)
		if n, _ := file.ReadAt(b, at); n == 0 {
			return nil
		}
		_, err := file.WriteAt([]byte{b[0] ^ 0x10}, at)
		return err
	}}
	Cut    = Damage{"cut", (*os.File).Truncate}
	Empty  = Damage{"emptied", func(file *os.File, _ int64) error { return file.Truncate(0) }}
	Delete = Damage{"deleted", func(file *os.File, _ int64) error { return os.Remove(file.Name()) }}

	Damages = []Damage{Flip, Cut, Empty, Delete}
)

// To damages a file in place, so that a process that has it open is affected too. The share says how far into it.
func (d Damage) To(t testing.TB, path string, share float64) {
	t.Helper()
	must.OK(t, d.Try(path, share))
}

// Try is To for a file that may be gone.
func (d Damage) Try(path string, share float64) error {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return d.do(file, int64(float64(info.Size())*share))
}

// Files returns the paths, within the node's directory and in order, of its files whose names match a pattern.
// It leaves out those that the node has set aside.
func (n *Node) Files(pattern string) (files []string) {
	n.cluster.t.Helper()
	err := fs.WalkDir(os.DirFS(n.Dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if strings.HasPrefix(path, "damaged-") {
			return fs.SkipDir
		}
		if matches, _ := filepath.Match(pattern, entry.Name()); matches && !entry.IsDir() {
			files = append(files, path)
		}
		return nil
	})
	must.OK(n.cluster.t, err)
	return files
}

// Newest returns the full path of the last file in one of the node's stores, "state" or "log", that matches a pattern.
func (n *Node) Newest(store, pattern string) string {
	n.cluster.t.Helper()
	files, err := filepath.Glob(filepath.Join(n.Dir, "store", store, pattern))
	if len(files) == 0 {
		n.cluster.t.Fatalf("the %s store has no %s: %v", store, pattern, err)
	}
	return files[len(files)-1]
}

// Hashes has the hash of each file under a directory, by its path there. A directory counts as an empty file.
func Hashes(t testing.TB, dir string) map[string][sha256.Size]byte {
	t.Helper()
	sums := make(map[string][sha256.Size]byte)
	must.OK(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		var content []byte
		if err == nil && !entry.IsDir() {
			content, err = os.ReadFile(filepath.Join(dir, path))
		}
		sums[path] = sha256.Sum256(content)
		return err
	}))
	return sums
}
