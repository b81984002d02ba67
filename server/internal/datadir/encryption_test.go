package datadir

import (
	"path/filepath"
	"strings"
	"testing"

	"trestle/partition/encryption"
	"trestle/test/must"
)

func TestAnIdentityFromBeforeEncryptionDoesNotHideTheKey(t *testing.T) {
	keys := must.Get(encryption.ParseKeys(strings.Repeat("a1", 32)))
	for _, name := range []string{identityFile, spareIdentityFile} {
		path, _ := joined(t)
		old, d := must.ReadFile(t, path, name), must.Get(Open(path))
		must.OK(t, d.Decrypt(keys))
		must.Get(d.encrypted.Settle(d.encrypted.State()))
		must.OK(t, d.Close())
		must.WriteFile(t, filepath.Join(path, name), old)

		wantLine(t, must.ErrorOf(OpenSurvivor(path, nil)), "is encrypted with key "+keys.First())
		d = must.Get(Open(path))
		wantLine(t, d.Decrypt(nil), "is encrypted with key "+keys.First())
		// The stores may be as old, and so must be looked through again.
		must.OK(t, d.Decrypt(keys))
		must.Equal(t, d.encrypted.State().Settled(), false)
		must.OK(t, d.Close())
	}
}
