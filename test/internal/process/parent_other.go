//go:build !linux

package process

import "syscall"

// EndWithParent does nothing on this system.
func EndWithParent() *syscall.SysProcAttr { return nil }
