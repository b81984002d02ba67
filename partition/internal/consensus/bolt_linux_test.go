package consensus

import (
	"os"
	"syscall"
	"testing"

	"trestle/test/must"
)

// The limit on a file's size is the whole process's, so this test must not be parallel.
func TestABoltFileWhoseFirstWriteWasCutShortIsMadeAgain(t *testing.T) {
	for _, leftEmpty := range []bool{false, true} {
		file := newBoltFile(t)
		if leftEmpty {
			must.OK(t, os.WriteFile(file.path, nil, 0o600))
		}
		var usual syscall.Rlimit
		must.OK(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
		must.OK(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 3000, Max: usual.Max}))
		_, err := OpenBolt(file.path, file.seal, nil, func() {})
		must.OK(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual))
		if err == nil {
			t.Fatal("the write was not cut short")
		}

		storage := file.open()
		must.OK(t, storage.SetVote([]byte("cast")))
		must.OK(t, storage.Close())
		storage = file.open()
		must.Equal(t, string(must.Get(storage.Vote())), "cast")
		must.OK(t, storage.Close())
	}
}
