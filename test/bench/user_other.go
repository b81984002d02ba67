//go:build !linux

package main

import "syscall"

// unprivilegedIn does nothing on this system.
func unprivilegedIn(string) (*syscall.SysProcAttr, error) { return nil, nil }
