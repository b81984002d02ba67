package cli

import (
	"os"
	"syscall"
)

// restartProcess replaces the process with a new run of the same command, and returns only if it can't, as on Windows.
func restartProcess() error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	return syscall.Exec(program, os.Args, os.Environ())
}
