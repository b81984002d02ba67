package devcluster

import "syscall"

// dieWithParent covers a child that is frozen, and so cannot notice that its input has ended.
func dieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
