//go:build kubernetes && linux

package kubernetes

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"trestle/test/internal/ledger"
)

// scaleDownByHand runs "kubectl scale", and returns the status once it has the advice.
func (r release) scaleDownByHand(count int, advice ...string) (status string) {
	r.t.Helper()
	r.run("kubectl", "scale", "statefulset", "trestle", fmt.Sprint("--replicas=", count))
	r.awaitPods("storage", count)
	eventually(r.t, fmt.Sprintf("the status to say %q", advice), func() error {
		status = r.exec("trestle-0", "cluster", "status")
		if slices.ContainsFunc(advice, func(part string) bool { return !strings.Contains(status, part) }) {
			return errors.New(status)
		}
		return nil
	})
	return status
}

// scaleWithoutDraining begins with four nodes and a short --dead-after, and leaves three.
func (s *secured) scaleWithoutDraining() {
	s.scaleDownByHand(3, "is healthy")
	s.awaitHolders(3)
	s.scaleDownByHand(2, "is degraded", "Too few nodes", "--replicas=3")
	s.load.MustWrite(s.load.drivers(s.t)[0], ledger.Partitions)
	s.follow(indented(s.scaleDownByHand(1, "is unavailable", "no majority", "trestle-1", "trestle-2")))
	s.awaitPods("storage", 3)
	s.awaitHolders(3)
	s.load.Verify(s.load.drivers(s.t)[1])
	// This leaves kubectl as an owner of the number, which a recovery has to get past.
	s.upgrade("--set=nodes=3")
}
