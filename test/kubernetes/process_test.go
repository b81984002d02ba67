//go:build kubernetes && linux

package kubernetes

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"trestle/test/must"
)

// initName is the name under which the tests' own program becomes a container, as "runc init" does.
const initName = "container-init"

// process is the first one of a container.
type process struct {
	Root, Network, Hostname, Dir string
	Args, Env                    []string
	User, Group                  int
	Groups                       []int
}

func (p process) command() *exec.Cmd {
	return &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{initName, string(must.Get(json.Marshal(p)))},
		SysProcAttr: &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC},
	}
}

// becomeContainer returns only if it fails.
func becomeContainer(encoded string) error {
	var p process
	if err := json.Unmarshal([]byte(encoded), &p); err != nil {
		return err
	}
	if err := enterNetwork(p.Network); err != nil {
		return err
	}
	for _, step := range []func() error{
		func() error { return unix.Sethostname([]byte(p.Hostname)) },
		func() error { return unix.Mount("", "/", "", unix.MS_PRIVATE|unix.MS_REC, "") },
		func() error { return unix.Mount("proc", p.Root+"/proc", "proc", 0, "") },
		func() error { return os.Chdir(p.Root) },
		func() error { return unix.PivotRoot(".", ".") },
		func() error { return unix.Unmount(".", unix.MNT_DETACH) },
		func() error { return unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) },
		// A process that leaves root loses its capabilities.
		func() error {
			return errors.Join(syscall.Setgroups(p.Groups), syscall.Setgid(p.Group), syscall.Setuid(p.User))
		},
		func() error { return os.Chdir(p.Dir) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return syscall.Exec(p.Args[0], p.Args, p.Env)
}

// enterNetwork leaves its goroutine in another network namespace, on a thread that ends with it.
func enterNetwork(namespace string) error {
	file, err := os.Open(namespace)
	if err != nil {
		return err
	}
	defer file.Close()
	runtime.LockOSThread()
	return unix.Setns(int(file.Fd()), unix.CLONE_NEWNET)
}
