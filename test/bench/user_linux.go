package main

import (
	"errors"
	"os"
	"os/user"
	"strconv"
	"syscall"

	"trestle/test/internal/process"
)

// unprivilegedIn returns the attributes for a child that refuses to run as root. If this process is root,
// the child runs as the user "nobody", who is given dir.
func unprivilegedIn(dir string) (*syscall.SysProcAttr, error) {
	attributes := process.EndWithParent()
	if os.Geteuid() != 0 {
		return attributes, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, uidErr := strconv.Atoi(nobody.Uid)
	gid, gidErr := strconv.Atoi(nobody.Gid)
	if err := errors.Join(uidErr, gidErr); err != nil {
		return nil, err
	}
	attributes.Credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return attributes, os.Chown(dir, uid, gid)
}
