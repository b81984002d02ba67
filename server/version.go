package server

import (
	"fmt"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/wait"
)

const versionInterval = 200 * time.Millisecond

func checkKnows(version uint32) error {
	if version > clusterpb.LatestVersion {
		return fmt.Errorf("the cluster is at version %d, but this release of Trestle knows only up to %d: install a newer one", version, clusterpb.LatestVersion)
	}
	return nil
}

// clusterVersion returns the highest version that the node knows its cluster to have reached.
func (n *Node) clusterVersion() uint32 {
	select {
	case <-n.started:
		return max(n.dir.ClusterVersion(), n.router.Catalog().Settings().GetVersion())
	default:
		return n.dir.ClusterVersion()
	}
}

// followVersion keeps the cluster's version in the data directory.
func (n *Node) followVersion() {
	for wait.Pause(n.ctx, versionInterval) {
		version := n.router.Catalog().Settings().GetVersion()
		if version > n.dir.ClusterVersion() {
			_ = n.dir.SetClusterVersion(version) // The store reports a disk that has failed. This is tried again.
		}
		if err := checkKnows(version); err != nil {
			n.outdated <- err
			return
		}
	}
}

// Outdated delivers an error if the node finds its cluster at a version that it doesn't know. It must then be shut down.
func (n *Node) Outdated() <-chan error { return n.outdated }
