//go:build faults && linux

// Package faults breaks clusters of real processes while clients use them, and checks all that the clients saw.
//
// The tests run in namespaces of their own, where they are root, so they need no privilege and leave the machine's
// network and mounts alone. A seed repeats the choices of faults and requests, but not their timing.
package faults

import (
	"flag"
	"fmt"
	"os"
	"testing"

	"trestle/test/harness"
	"trestle/test/internal/sandbox"
)

var (
	firstSeed  = flag.Uint64("seed", 0, "the first seed, from which the others count up; 0 picks one")
	seedCount  = flag.Int("seeds", 4, "how many seeds to run; -parallel says how many at once")
	faultCount = flag.Int("faults", 10, "how many faults each seed has")
	keepIn     = flag.String("keep", os.TempDir(), "the directory in which a failure's history and logs are kept")
	trials     = flag.Int("trials", 0, "how many leaders each measurement of failover loses; with 0 nothing is measured")
)

const needs = "The fault tests need Linux with user namespaces, and util-linux, iproute2 and nftables."

func TestMain(m *testing.M) {
	if err := sandbox.Enter(); err != nil {
		fmt.Fprintf(os.Stderr, "%s\n%v\n", needs, err)
		os.Exit(1)
	}
	harness.Main(m)
}
