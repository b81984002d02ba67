package consensus

import (
	"context"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"

	"trestle/test/must"
)

type testNode struct {
	*Lineage
	t       *testing.T
	disk    *vfs.MemFS
	stopped bool
}

func startNode(t *testing.T, id string, disk *vfs.MemFS) *testNode {
	db, err := pebble.Open("", &pebble.Options{FS: disk, MemTableSize: 1 << 20, Logger: quiet{pebble.DefaultLogger}})
	must.OK(t, err)
	t.Cleanup(func() { must.OK(t, db.Close()) })
	n := &testNode{t: t, disk: disk}
	n.Lineage, err = OpenLineage(id, db, func(error) { n.stopped = true })
	must.OK(t, err)
	return n
}

type quiet struct{ pebble.Logger }

func (quiet) Infof(string, ...any) {}

// snapshot is also what a power cut leaves.
func (n *testNode) snapshot() *vfs.MemFS { return n.disk.CrashClone(vfs.CrashCloneCfg{}) }

func (n *testNode) restart() *testNode { return startNode(n.t, n.node, n.snapshot()) }

func (n *testNode) write(bytes int) {
	must.OK(n.t, n.SharedLog(1, 1).StoreLogs([]*raft.Log{{Index: 1, Data: make([]byte, bytes)}}))
}

// calls opens a stream, and reports whether both ends took the other's first frame.
func (n *testNode) calls(other *testNode) (served bool) {
	caller, server := n.meet(other.node), other.meet("")
	served = server.incoming(caller.outgoing()) == nil
	return caller.incoming(server.outgoing()) == nil && served
}

func TestANodeThatWasPutBackIsStoppedByWhoeverKnowsBetter(t *testing.T) {
	for name, later := range map[string]func(n *testNode) *testNode{
		"one write":               func(n *testNode) *testNode { n.write(10); return n },
		"one write that is large": func(n *testNode) *testNode { n.write(1 << 20); return n },
		"a vote":                  func(n *testNode) *testNode { must.OK(t, n.SharedLog(1, 1).SetVote([]byte("x"))); return n },
		"another run":             (*testNode).restart,
		"a write to the catalog's log": func(n *testNode) *testNode {
			ctx, cancel := context.WithCancel(t.Context())
			before, done := n.writes.Load(), make(chan struct{})
			go func() { n.Keep(ctx); close(done) }()
			for n.WroteElsewhere(); n.writes.Load() == before; {
				time.Sleep(time.Millisecond)
			}
			cancel()
			<-done
			return n
		},
	} {
		for _, witnessCalls := range []bool{true, false} {
			n, witness := startNode(t, "n", vfs.NewCrashableMem()), startNode(t, "witness", vfs.NewCrashableMem())
			n.write(10)
			snapshot := n.snapshot()
			n = later(n)
			met := n.calls(witness)
			_, err := witness.save(pebble.Sync)
			if must.OK(t, err); !met || !witness.restart().calls(n.restart()) {
				t.Fatalf("%s: a whole node is refused", name)
			}
			witness = witness.restart()

			// To run on for a while among nodes that know no better changes nothing.
			n = startNode(t, "n", snapshot)
			for range 20 {
				n.write(10)
			}
			n = n.restart()
			served := witnessCalls && witness.calls(n) || !witnessCalls && n.calls(witness)
			if served || !n.stopped || witness.stopped {
				t.Errorf("after %s, with the witness calling %v: served %v, the node stopped %v, the witness %v", name, witnessCalls, served, n.stopped, witness.stopped)
			}
		}
	}
}

func TestLaterFramesRaiseWhatIsRemembered(t *testing.T) {
	n, witness := startNode(t, "n", vfs.NewCrashableMem()), startNode(t, "witness", vfs.NewCrashableMem())
	caller, server := n.meet("witness"), witness.meet("")
	must.OK(t, server.incoming(caller.outgoing()))
	snapshot := n.snapshot()
	n.write(10)
	must.OK(t, server.incoming(caller.outgoing()))
	if n = startNode(t, "n", snapshot); n.calls(witness) {
		t.Error("the node is served")
	}
}

func TestAWitnessThatWasAwayForManyRunsAccusesNobody(t *testing.T) {
	n, witness := startNode(t, "n", vfs.NewCrashableMem()), startNode(t, "witness", vfs.NewCrashableMem())
	n.calls(witness)
	for range keptRuns + 1 {
		n = n.restart()
	}
	if !n.calls(witness) || n.stopped || len(n.stored.Runs) != keptRuns {
		t.Errorf("the node is refused, or keeps %d runs", len(n.stored.Runs))
	}
}
