package encryption

import (
	"bytes"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"golang.org/x/text/encoding/unicode"

	"trestle/partition/integrity"
	"trestle/test/must"
)

var keyA, keyB = strings.Repeat("a1", keyBytes), strings.Repeat("b2", keyBytes)

func keysOf(lines ...string) *Keys { return must.Get(ParseKeys(strings.Join(lines, "\n"))) }

func newFS(disk vfs.FS, lines ...string) *FS {
	return must.Get(NewFS(disk, keysOf(lines...), nil, func([]string) error { return nil }))
}

func read(disk vfs.FS, name string) string {
	file := must.Get(disk.Open(name))
	defer file.Close()
	return string(must.Get(io.ReadAll(file)))
}

func create(disk vfs.FS, name, content string) vfs.File {
	file := must.Get(disk.Create(name, vfs.WriteCategoryUnspecified))
	must.Get(io.WriteString(file, content))
	return file
}

func TestKeyFiles(t *testing.T) {
	want := keysOf(keyA, keyB).IDs()
	for _, text := range []string{
		keyA + "\n" + keyB + "\n", "\uFEFF" + keyA + "\r\n" + keyB + "\r\n", "# new\n " + strings.ToUpper(keyA) + " \n\n" + keyB + "\n" + keyA,
		keyA + "\n\uFEFF" + keyB, `"` + keyA + "\" \r\n'" + keyB + "'", keyA + " # new\n" + keyB + "\t# old",
		must.Get(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(keyA + "\r\n" + keyB + "\r\n")),
	} {
		must.Equal(t, must.Get(ReadKeys(must.TempFile(t, text))).IDs(), want)
	}
	for text, cause := range map[string]string{
		"": "no key", "\n# none\n": "no key", keyA[2:]: "line 1 is not a key", keyA + "\n" + keyB + "0": "line 2 is not a key",
		keyA + "," + keyB: "line 1", "\xff\xfea\x001\x00": "64 hex digits", strings.Repeat(keyA+"\n", 2000): "more than",
		keyA + keyB: "has 128 characters", keyA[1:] + "O": "no hex digit", `""` + "\n" + keyA: "has 0 characters",
	} {
		_, err := ReadKeys(must.TempFile(t, text))
		if must.Contain(t, fmt.Sprint(err), cause); strings.Contains(err.Error(), keyA[:8]) {
			t.Errorf("%v quotes a key", err)
		}
	}
	must.Contain(t, must.ErrorOf(ReadKeys(t.TempDir())).Error(), "not a regular file")
	if _, err := ReadKeys(filepath.Join(t.TempDir(), "none")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gave %v", err)
	}

	var printed strings.Builder
	keys := keysOf(keyA)
	fmt.Fprintf(&printed, "%v %+v %#v", keys, *keys, *keys)
	slog.New(slog.NewJSONHandler(&printed, nil)).Info("", "keys", keys)
	if text := printed.String(); strings.Contains(text, "a1a1") || strings.Contains(text, "161 161") || strings.Contains(text, "0xa1, 0xa1") {
		t.Errorf("a key was printed: %s", text)
	}
}

// These bytes were made with OpenSSL's "kdf HKDF" and "enc -aes-256-ctr".
func TestTheStoredFormatNeverChanges(t *testing.T) {
	const stored = "74726573746c6500656e6301560a27e49f24931e000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f19347e01" +
		"db6b002e60f725b8f3f8f74e0b717a52af1fcc8ddf26490c3efae5d4fe99b01a01aa3e4ff6a0"
	disk := vfs.NewMem()
	must.OK(t, create(disk, "file", string(must.Get(hex.DecodeString(stored)))).Close())
	must.Equal(t, read(newFS(disk, keyB, keyA), "file"), "The content takes more than one block.")

	_, err := newFS(disk, keyB).Open("file")
	if _, ok := errors.AsType[*KeyError](err); !ok {
		t.Errorf("another key gave %v", err)
	}
	// A damaged header must not pass for that of another key.
	for at := range headerBytes {
		damaged := must.Get(hex.DecodeString(stored))
		damaged[at] ^= 1
		must.OK(t, create(disk, "file", string(damaged)).Close())
		must.Equal(t, read(newFS(disk, keyA), "file"), string(damaged))
	}
}

func TestAFileIsReadAtAnyOffset(t *testing.T) {
	disk, random := newFS(vfs.NewMem(), keyA), rand.New(rand.NewPCG(1, 2))
	file, want := create(disk, "file", ""), []byte{}
	for i := range 100 {
		part := bytes.Repeat([]byte{byte(i)}, random.IntN(300))
		want = append(want, part...)
		must.Get(file.Write(part))
	}
	must.OK(t, errors.Join(file.Close(), disk.Link("file", "link")))
	must.Equal(t, must.Get(disk.Stat("link")).Size(), int64(len(want)))
	file = must.Get(disk.Open("link"))
	for range 300 {
		from := random.IntN(len(want))
		got := make([]byte, random.IntN(min(500, len(want)-from)))
		must.Get(file.ReadAt(got, int64(from)))
		must.Equal(t, string(got), string(want[from:][:len(got)]))
	}
}

func TestNoKeystreamIsUsedTwice(t *testing.T) {
	stored, seen := vfs.NewMem(), make(map[string]bool)
	disk, content := newFS(stored, keyA), strings.Repeat("some content ", 10)
	check := func(what, name string) {
		t.Helper()
		must.Equal(t, read(disk, name)[:len(content)], content)
		keystream := []byte(read(stored, name))[headerBytes:][:len(content)]
		subtle.XORBytes(keystream, keystream, []byte(content))
		for block := range slices.Chunk(keystream[:128], 16) {
			if seen[string(block)] {
				t.Fatalf("%s repeats a block of keystream", what)
			}
			seen[string(block)] = true
		}
	}
	for range 2 {
		must.OK(t, create(disk, "old", content).Close())
		check("a new file", "old")

		reused := must.Get(disk.ReuseForWrite("old", "new", vfs.WriteCategoryUnspecified))
		must.Get(io.WriteString(reused, content))
		must.OK(t, reused.Close())
		check("a reused file", "new")

		must.OK(t, disk.Rewrite("new", atOnce))
		check("a copy", "new")

		whole := must.Get(disk.OpenReadWrite("whole", vfs.WriteCategoryUnspecified))
		for range 2 {
			must.Get(whole.WriteAt([]byte(content), 0))
			check("an overwritten file", "whole")
		}
		must.OK(t, whole.Close())
	}
	records := disk.NewRecords()
	if bytes.Equal(records.Encrypt(1, []byte(content)), records.Encrypt(1, []byte(content))) {
		t.Error("a record that is written again has the same nonce")
	}
}

func TestNothingPlainIsLeftBeyondWhatIsWrittenOverAFile(t *testing.T) {
	stored := vfs.NewMem()
	disk := newFS(stored, keyA)
	for _, name := range []string{"old", "whole"} {
		must.OK(t, create(stored, name, strings.Repeat("secret", 100)).Close())
	}
	must.OK(t, must.Get(disk.ReuseForWrite("old", "new", vfs.WriteCategoryUnspecified)).Close())
	must.Get(must.Get(disk.OpenReadWrite("whole", vfs.WriteCategoryUnspecified)).WriteAt([]byte("short"), 0))
	for _, name := range must.Get(stored.List("")) {
		if strings.Contains(read(stored, name), "secret") {
			t.Errorf("%s still has its old content", name)
		}
	}
}

func TestAFileIsRewrittenUnderThoseWhoHaveItOpen(t *testing.T) {
	stored := vfs.NewCrashableMem()
	disk := newFS(stored, Plain)
	writer, want := create(disk, "/file", ""), ""
	reader := must.Get(disk.Open("/file"))
	write := func(text string) error {
		want += text
		must.Get(io.WriteString(writer, text))
		return writer.Sync()
	}
	for _, lines := range [][]string{{keyA}, {keyB, keyA}, {Plain, keyB}} {
		must.OK(t, disk.Use(keysOf(lines...)))
		must.Equal(t, len(must.Get(disk.ListStale("/"))), 1)
		must.OK(t, write("before "))
		must.OK(t, disk.Rewrite("/file", func(int) error { return write("meanwhile ") }))
		must.OK(t, write("after "))
		must.Equal(t, len(must.Get(disk.ListStale("/"))), 0)
		must.Get(disk.Settle(disk.State()))

		must.Equal(t, string(must.Get(io.ReadAll(io.NewSectionReader(reader, 0, 1000)))), want)
		must.Equal(t, read(newFS(stored.CrashClone(vfs.CrashCloneCfg{}), lines[0]), "/file"), want)
		must.Equal(t, strings.Contains(read(stored, "/file"), "before"), lines[0] == Plain)
	}
	must.OK(t, errors.Join(writer.Close(), reader.Close()))
	must.Equal(t, len(disk.open), 0)
}

func TestARewriteDoesNotBringBackAFile(t *testing.T) {
	for want, meanwhile := range map[string]func(*FS) error{
		"[]":    func(disk *FS) error { return disk.Remove("/old") },
		"[new]": func(disk *FS) error { return disk.Rename("/old", "/new") },
		"[reused]": func(disk *FS) error {
			return must.ErrorOf(disk.ReuseForWrite("/old", "/reused", vfs.WriteCategoryUnspecified))
		},
	} {
		disk := newFS(vfs.NewMem(), keyA)
		must.OK(t, create(disk.FS, "/old", "content").Close())
		must.OK(t, disk.Rewrite("/old", func(int) error { return meanwhile(disk) }))
		must.Equal(t, fmt.Sprint(must.Get(disk.List("/"))), want)
	}
}

func TestAKeyIsRecordedBeforeItIsUsedAndKeptWhileItIsNeeded(t *testing.T) {
	var recorded []string
	var failure error
	disk := must.Get(NewFS(vfs.NewMem(), keysOf(keyA), []string{Plain}, func(needed []string) error {
		recorded = needed
		return failure
	}))
	a, b, first := keysOf(keyA).First(), keysOf(keyB).First(), disk.State()
	must.Equal(t, recorded, []string{Plain, a})
	must.Contain(t, disk.Use(keysOf(keyB)).Error(), "is encrypted with key "+a, "has only "+b)
	failure = errors.New("the disk is full")
	must.Contain(t, disk.Use(keysOf(keyB, keyA)).Error(), "full")
	must.Equal(t, disk.State().Keys.First(), a)

	failure = nil
	must.OK(t, errors.Join(disk.Use(keysOf(keyB, keyA)), disk.Use(keysOf(keyA, keyB))))
	must.Equal(t, must.Get(disk.Settle(first)), false)
	must.Equal(t, recorded, []string{Plain, a, b})
	must.Equal(t, must.Get(disk.Settle(disk.State())), true)
	must.Equal(t, recorded, []string{a})
}

func TestFilesMoveAwayFromAKeyThatIsTakenBack(t *testing.T) {
	stored := vfs.NewMem()
	disk := newFS(stored, keyA)
	must.OK(t, disk.Use(keysOf(keyB, keyA)))
	must.OK(t, create(disk, "/file", "content").Close())

	lacking := "is encrypted with key " + keysOf(keyB).First()
	must.Contain(t, fmt.Sprint(disk.Use(keysOf(keyA))), lacking)
	state := disk.State()
	must.OK(t, disk.Rewrite("/file", atOnce))
	// The key file is read again meanwhile.
	must.Contain(t, fmt.Sprint(disk.Use(keysOf(keyA))), lacking)
	must.Equal(t, must.Get(disk.Settle(state)), true)
	must.OK(t, disk.Use(keysOf(keyA)))
	must.Equal(t, disk.State().Keys.IDs(), keysOf(keyA).IDs())
	must.Equal(t, read(newFS(stored, keyA), "/file"), "content")
}

func TestWhatIsWrittenDuringASlowRewriteIsCopiedWithoutHoldingUpOtherFiles(t *testing.T) {
	var disk *FS
	holdingUp := 0
	disk = newFS(errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if disk.names.TryRLock() {
			disk.names.RUnlock()
		} else if op.Kind == errorfs.OpFileWrite {
			holdingUp++
		}
		return nil
	})), keyA)
	writer := create(disk, "/file", "before")
	must.OK(t, disk.Rewrite("/file", func(int) error { return must.ErrorOf(writer.Write(make([]byte, 3*copyStepBytes))) }))
	must.Equal(t, len(read(disk, "/file")), len("before")+3*copyStepBytes)
	must.Equal(t, holdingUp, 0)
}

func TestAFullDiskAtAnyStepOfARewriteLosesNothing(t *testing.T) {
	for step, failed := 1, true; failed; step++ {
		stored, left := vfs.NewCrashableMem(), 0
		disk := newFS(errorfs.Wrap(stored, errorfs.InjectorFunc(func(errorfs.Op) error {
			if left--; left == 0 {
				return syscall.ENOSPC
			}
			return nil
		})), keyA)
		writer, want := create(disk, "/file", "before"), "before"
		must.OK(t, errors.Join(writer.Sync(), integrity.SyncFolder(disk, "/"), disk.Use(keysOf(keyB, keyA))))
		left = step
		err := disk.Rewrite("/file", atOnce)
		if failed, left = left <= 0, 0; err == nil {
			must.Get(io.WriteString(writer, " after"))
			must.OK(t, writer.Sync())
			want += " after"
		}
		for _, after := range []vfs.FS{stored, stored.CrashClone(vfs.CrashCloneCfg{})} {
			must.Equal(t, read(newFS(after, keyB, keyA), "/file"), want)
		}
	}
}
