package consensus

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/proto"

	"trestle/partition/integrity"
	"trestle/proto/clusterpb"
)

// Lineage tells when a node's directory has been put back to an earlier state. Such a node has forgotten votes and
// entries that it acknowledged, and Raft is not safe with it.
//
// A node's mark is a random name for its present run, and the number of the last write that it has synced to its logs.
// The number only rises, and is sent with every frame of Raft's calls and replies. Each node stores the marks at which
// its own runs began, and the latest that it has seen of each other node. A directory is whole only if its runs cover
// every mark that anyone has seen of it. Both ends of a stream check that of each other before any call is served.
type Lineage struct {
	node string
	db   *pebble.DB
	fail func(error)
	// writes is the sequence number, in the logs' store, of the last synced write.
	writes atomic.Uint64
	// elsewhere is signalled after a write to a log that is not in that store.
	elsewhere chan struct{}

	mu      sync.Mutex
	stored  *clusterpb.Lineage
	changed bool
}

const (
	// A mark from before this many runs ago can't be checked.
	keptRuns         = 64
	rememberInterval = time.Second
)

// lineageKey is beyond those of every log.
var lineageKey = append(logPrefix(^uint64(0), 0), "lineage"...)

// OpenLineage begins a run of a node, whose logs are in db.
func OpenLineage(node string, db *pebble.DB, fail func(error)) (*Lineage, error) {
	l := &Lineage{node: node, db: db, fail: fail, elsewhere: make(chan struct{}, 1), stored: new(clusterpb.Lineage)}
	content, err := read(db, lineageKey, nil)
	if err := errors.Join(err, proto.Unmarshal(content, l.stored)); err != nil {
		return nil, err
	}
	if l.stored.Peers == nil {
		l.stored.Peers = make(map[string]*clusterpb.Mark)
	}
	// The first write only finds out the number from which this run counts.
	began, err := l.save(pebble.NoSync)
	if err != nil {
		return nil, err
	}
	runs := l.stored.Runs
	l.stored.Runs = append(slices.Clone(runs[max(0, len(runs)+1-keptRuns):]), &clusterpb.Mark{Run: rand.Uint64(), Writes: began})
	l.writes.Store(began)
	_, err = l.save(pebble.Sync)
	return l, err
}

// save returns the number of its write.
func (l *Lineage) save(options *pebble.WriteOptions) (uint64, error) {
	l.mu.Lock()
	content, err := proto.Marshal(l.stored)
	l.changed = false
	l.mu.Unlock()
	if err != nil {
		return 0, err
	}
	batch := l.db.NewBatch()
	return commit(batch, batch.Set(lineageKey, content, nil), options)
}

// synced raises the node's mark to a write that is on disk.
func (l *Lineage) synced(number uint64) {
	for old := l.writes.Load(); old < number && !l.writes.CompareAndSwap(old, number); old = l.writes.Load() {
		continue
	}
}

// WroteElsewhere soon raises the node's mark, for a write to a log that is not in the logs' store.
func (l *Lineage) WroteElsewhere() {
	select {
	case l.elsewhere <- struct{}{}:
	default:
	}
}

// Keep stores what the node sees of the others, until ctx ends.
func (l *Lineage) Keep(ctx context.Context) {
	ticker := time.NewTicker(rememberInterval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		raise := false
		select {
		case <-l.elsewhere:
			raise = true
		case <-ticker.C:
		case <-ctx.Done():
		}
		l.mu.Lock()
		changed := l.changed
		l.mu.Unlock()
		if !changed && !raise {
			continue
		}
		// To raise the mark for remembering another's would have two nodes do so in turn for ever.
		if number, err := l.save(pebble.Sync); err != nil {
			l.fail(err)
		} else if raise {
			l.synced(number)
		}
	}
}

// covers reports whether a node whose runs began at these marks, and that has now reached a write, was ever at a mark.
func covers(runs []*clusterpb.Mark, writes uint64, seen *clusterpb.Mark) bool {
	switch i := slices.IndexFunc(runs, func(run *clusterpb.Mark) bool { return run.Run == seen.GetRun() }); {
	case seen == nil:
		return true
	case i < 0:
		return len(runs) == keptRuns && seen.Writes < runs[0].Writes
	case i == len(runs)-1:
		return seen.Writes <= writes
	default:
		return seen.Writes < runs[i+1].Writes
	}
}

// acquaintance is what one end of a stream knows of the other.
type acquaintance struct {
	*Lineage
	// peer is the other node's id, which the serving end learns from the first frame.
	peer atomic.Pointer[string]
	// greeted belongs to the goroutine that sends, and peerRun to the one that receives.
	greeted bool
	peerRun *clusterpb.Mark
}

func (l *Lineage) meet(peer string) *acquaintance {
	a := &acquaintance{Lineage: l}
	a.peer.Store(&peer)
	return a
}

// outgoing returns what the next frame says of this node.
func (a *acquaintance) outgoing() *clusterpb.Standing {
	standing := &clusterpb.Standing{Writes: a.writes.Load()}
	if !a.greeted {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.greeted, standing.Node, standing.Runs, standing.Seen = true, a.node, a.stored.Runs, a.stored.Peers[*a.peer.Load()]
	}
	return standing
}

// incoming fails if either node has been put back. If it is this one, it is stopped.
// A node of a release that keeps no lineage says nothing, and is taken on trust.
func (a *acquaintance) incoming(standing *clusterpb.Standing) error {
	if len(standing.GetRuns()) > 0 {
		if err := a.checkGreeting(standing); err != nil {
			return err
		}
		a.peerRun = standing.Runs[len(standing.Runs)-1]
	}
	if a.peerRun == nil {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if peer := *a.peer.Load(); standing.GetWrites() > a.stored.Peers[peer].GetWrites() {
		a.stored.Peers[peer], a.changed = &clusterpb.Mark{Run: a.peerRun.Run, Writes: standing.Writes}, true
	}
	return nil
}

func (a *acquaintance) checkGreeting(standing *clusterpb.Standing) error {
	a.peer.Store(&standing.Node)
	a.mu.Lock()
	runs, seen := a.stored.Runs, a.stored.Peers[standing.Node]
	a.mu.Unlock()
	if !covers(runs, a.writes.Load(), standing.Seen) {
		err := integrity.Damaged("it has been put back to an earlier state: node %s has seen writes of this node that it no longer has", standing.Node)
		a.fail(err)
		return err
	}
	// Another stream may have brought a later mark since the greeting left, so its present run is its own to check.
	if !covers(standing.Runs, ^uint64(0), seen) {
		return fmt.Errorf("node %s has been put back to an earlier state", standing.Node)
	}
	return nil
}
