// Package sandbox runs tests in namespaces of their own, where they are root. So they need no privilege,
// and leave the machine's network and mounts alone. It needs util-linux, iproute2 and nftables.
package sandbox

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

// outsideVariable holds the namespaces that the tests were started in.
const outsideVariable = "SANDBOX_OUTSIDE"

var namespaces = []string{"--net", "--mount", "--pid", "--mount-proc", "--kill-child"}

// Enter starts the program afresh in new namespaces, and returns nil only there. Call it from TestMain.
// The program is then the first process of its namespace, so no child can outlive it, not even a frozen one.
func Enter() error { return enter(reenter) }

// EnterWithUsers is Enter for tests that act as other users too. It needs root.
func EnterWithUsers() error { return enter(reenterWithUsers) }

func enter(reenter func(variable string) error) error {
	network, netErr := os.Readlink("/proc/self/ns/net")
	mounts, mountErr := os.Readlink("/proc/self/ns/mnt")
	if err := errors.Join(netErr, mountErr, os.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin:/sbin")); err != nil {
		return err
	}
	outside := os.Getenv(outsideVariable)
	if outside == "" {
		return reenter(outsideVariable + "=" + network + mounts)
	}
	if os.Getpid() != 1 || strings.Contains(outside, network) || strings.Contains(outside, mounts) {
		return fmt.Errorf("%s is set, but these are not the tests' own namespaces", outsideVariable)
	}
	// "ip netns" keeps its files in /run.
	if err := syscall.Mount("tmpfs", "/run", "tmpfs", 0, ""); err != nil {
		return fmt.Errorf("mount a private /run: %w", err)
	}
	return errors.Join(
		os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0), Run("", "ip", "link", "set", "lo", "up"), Run("", "nft", "list", "ruleset"))
}

func reenter(variable string) error {
	unshare, err := exec.LookPath("unshare")
	if err != nil {
		return err
	}
	args := []string{unshare, "--map-root-user"}
	args = append(args, namespaces...)
	if err := Run("", unshare, append(args[1:], "true")...); err != nil {
		return err
	}
	return syscall.Exec(unshare, append(args, os.Args...), append(os.Environ(), variable))
}

// reenterWithUsers makes the user namespace itself, since unshare maps many users only with the help of newuidmap.
func reenterWithUsers(variable string) error {
	if os.Geteuid() != 0 {
		return errors.New("this user is not root")
	}
	everyone := []syscall.SysProcIDMap{{Size: min(math.MaxUint32, math.MaxInt)}}
	cmd := exec.Command("unshare", slices.Concat(namespaces, os.Args)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), variable), os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWUSER, UidMappings: everyone, GidMappings: everyone, GidMappingsEnableSetgroups: true, Pdeathsig: syscall.SIGKILL,
	}
	// The signal comes when the thread ends.
	runtime.LockOSThread()
	if err := cmd.Run(); cmd.ProcessState == nil {
		return err
	}
	os.Exit(cmd.ProcessState.ExitCode())
	return nil
}

// Run runs a program with the given standard input. An error holds its output.
func Run(input, name string, args ...string) error {
	cmd := exec.Command(name, args...)
	cmd.Stdin = strings.NewReader(input)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w\n%s%s", cmd, err, output, input)
	}
	return nil
}
