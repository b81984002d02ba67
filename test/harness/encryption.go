package harness

import (
	"crypto/rand"
	"encoding/hex"
	"os"
	"strings"
	"testing"

	"trestle/test/must"
)

// NewEncryptionKey returns a line for a key file.
func NewEncryptionKey() string {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // It never fails.
	return hex.EncodeToString(key)
}

// WriteKeyFile replaces a key file in one step, as Kubernetes does.
func WriteKeyFile(t testing.TB, path string, keys ...string) {
	t.Helper()
	must.OK(t, os.WriteFile(path+".new", []byte(strings.Join(keys, "\n")+"\n"), 0o600))
	must.OK(t, os.Rename(path+".new", path))
}
