//go:build faults && linux

// Package faults breaks clusters of real processes while clients use them, and checks all that the clients saw.
//
// The tests run in namespaces of their own, where they are root, so they need no privilege and leave the machine's
// network and mounts alone. A seed repeats the choices of faults and requests, but not their timing.
package faults

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"trestle/test/harness"
)

var (
	firstSeed  = flag.Uint64("seed", 0, "the first seed, from which the others count up; 0 picks one")
	seedCount  = flag.Int("seeds", 4, "how many seeds to run; -parallel says how many at once")
	faultCount = flag.Int("faults", 10, "how many faults each seed has")
	keepIn     = flag.String("keep", os.TempDir(), "the directory in which a failure's history and logs are kept")
	trials     = flag.Int("trials", 0, "how many leaders each measurement of failover loses; with 0 nothing is measured")
)

const (
	// outsideVariable holds the namespaces that the tests were started in.
	outsideVariable = "FAULTS_OUTSIDE"
	needs           = "The fault tests need Linux with user namespaces, and util-linux, iproute2 and nftables."
)

func TestMain(m *testing.M) {
	if err := isolate(); err != nil {
		fmt.Fprintf(os.Stderr, "%s\n%v\n", needs, err)
		os.Exit(1)
	}
	harness.Main(m)
}

// isolate starts the program afresh in new namespaces, and returns nil only there.
// It is then the first process of its namespace, so no node can outlive it, not even a frozen one.
func isolate() error {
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
		os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0), tool("", "ip", "link", "set", "lo", "up"), tool("", "nft", "list", "ruleset"))
}

func reenter(variable string) error {
	unshare, err := exec.LookPath("unshare")
	if err != nil {
		return err
	}
	args := []string{unshare, "--map-root-user", "--net", "--mount", "--pid", "--mount-proc", "--kill-child"}
	if err := tool("", unshare, append(args[1:], "true")...); err != nil {
		return err
	}
	return syscall.Exec(unshare, append(args, os.Args...), append(os.Environ(), variable))
}

func tool(input, name string, args ...string) error {
	cmd := exec.Command(name, args...)
	cmd.Stdin = strings.NewReader(input)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w\n%s%s", cmd, err, output, input)
	}
	return nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
