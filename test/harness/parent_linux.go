package harness

import "syscall"

// endWithParent covers a test binary that times out or crashes, and so runs no cleanups.
func endWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM} }
