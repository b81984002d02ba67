package datadir

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/partition/encryption"
	"trestle/test/must"
)

var someRecords = [][]byte{[]byte("the first record"), []byte("the second"), []byte("the third")}

func writeActivity(t *testing.T, d *Dir) *ActivityFile {
	f := d.ActivityFile()
	t.Cleanup(f.Close)
	must.OK(t, f.Replace(someRecords[:2]))
	must.OK(t, f.Append(someRecords[2:]))
	return f
}

func TestADamagedActivityFileGivesOnlyWhatCameBefore(t *testing.T) {
	path := t.TempDir()
	d := must.Get(Open(path))
	defer d.Close()
	f := writeActivity(t, d)
	must.Equal(t, f.Read(), someRecords)
	whole := []byte(must.ReadFile(t, path, activityFile))
	for at := range whole {
		flipped := slices.Clone(whole)
		flipped[at] ^= 0x10
		for _, content := range [][]byte{flipped, whole[:at]} {
			must.WriteFile(t, filepath.Join(path, activityFile), content)
			if got := f.Read(); len(got) >= len(someRecords) || !slices.EqualFunc(got, someRecords[:len(got)], bytes.Equal) {
				t.Fatalf("after damage at byte %d it has %q", at, got)
			}
		}
	}
}

func TestAPowerCutLeavesTheActivityThatWasLastReplaced(t *testing.T) {
	disk := vfs.NewCrashableMem()
	writeActivity(t, must.Get(open(folder{disk, "/data"}, false)))
	after := must.Get(open(folder{disk.CrashClone(vfs.CrashCloneCfg{}), "/data"}, false))
	must.Equal(t, after.ActivityFile().Read(), someRecords[:2])
}

func TestActivityIsEncryptedAndNeedsAnOldKeyUntilItIsReplaced(t *testing.T) {
	oldKey, newKey, path := strings.Repeat("a1", 32), strings.Repeat("b2", 32), t.TempDir()
	before, after := must.Get(encryption.ParseKeys(oldKey)), must.Get(encryption.ParseKeys(newKey+"\n"+oldKey))
	d := must.Get(Open(path))
	defer d.Close()
	must.OK(t, d.Decrypt(before))
	f := writeActivity(t, d)
	must.Equal(t, strings.Contains(must.ReadFile(t, path, activityFile), "the "), false)
	must.Equal(t, f.UnderOldKey(), false)

	must.OK(t, d.encrypted.Use(after))
	must.Equal(t, f.UnderOldKey(), true)
	must.Equal(t, f.AddKeys(nil), []string{before.First()})
	must.OK(t, f.Replace(f.Read()))
	must.Equal(t, f.AddKeys(nil), []string{after.First()})
	must.Equal(t, f.Read(), someRecords)
}
