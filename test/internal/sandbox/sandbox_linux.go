// Package sandbox runs tests in namespaces of their own, where they are root. So they need no privilege,
// and leave the machine's network and mounts alone. It needs util-linux, iproute2 and nftables.
package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
)

// outsideVariable holds the namespaces that the tests were started in.
const outsideVariable = "SANDBOX_OUTSIDE"

// Enter starts the program afresh in new namespaces, and returns nil only there. Call it from TestMain.
// The program is then the first process of its namespace, so no child can outlive it, not even a frozen one.
func Enter() error {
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
	args := []string{unshare, "--map-root-user", "--net", "--mount", "--pid", "--mount-proc", "--kill-child"}
	if err := Run("", unshare, append(args[1:], "true")...); err != nil {
		return err
	}
	return syscall.Exec(unshare, append(args, os.Args...), append(os.Environ(), variable))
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
