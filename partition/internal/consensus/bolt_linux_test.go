package consensus

import (
	"os"
	"os/exec"
	"syscall"
	"testing"

	"trestle/test/must"
)

func TestABoltFileWhoseFirstWriteWasCutShortIsMadeAgain(t *testing.T) {
	// The limit on a file's size is the whole process's, so the test needs one to itself.
	const inChild = "TRESTLE_TEST_CHILD"
	if os.Getenv(inChild) == "" {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name())
		child.Env = append(os.Environ(), inChild+"=1")
		if output, err := child.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		return
	}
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
