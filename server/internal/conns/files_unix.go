//go:build unix

package conns

import "syscall"

// maxOpenFiles returns the soft limit, which Go raises to the hard one when a program starts.
func maxOpenFiles() int {
	limit := syscall.Rlimit{Cur: 1024}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // If it fails, the usual limit stands.
	return int(min(limit.Cur, 1<<20))
}
