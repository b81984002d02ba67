package cli_test

import (
	"syscall"
	"testing"

	"trestle/test/harness"
	"trestle/test/must"
)

func TestFrozenChildDiesWithItsParent(t *testing.T) {
	t.Parallel()
	dev := harness.StartDev(t, "--nodes", "3", "--data", t.TempDir())
	frozen := dev.Child(2)
	t.Cleanup(func() { _ = frozen.Kill() })
	must.OK(t, frozen.Signal(syscall.SIGSTOP))
	dev.Kill()
	waitUntilClosed(t, dev.Port, dev.Node(1).Port, dev.Node(2).Port)
}
