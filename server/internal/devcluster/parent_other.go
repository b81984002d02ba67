//go:build !linux

package devcluster

import "syscall"

func dieWithParent() *syscall.SysProcAttr { return nil }
