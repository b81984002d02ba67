//go:build unix

package store

import (
	"math"
	"syscall"
)

// openFileLimit returns how many files the process may have open.
func openFileLimit() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
}
