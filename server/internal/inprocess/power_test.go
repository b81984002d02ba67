//go:build faults

package inprocess

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/partition"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/test/must"
)

// A story is something that happens to the victim, node 3, while it may lose power.
type story struct {
	settings partition.Config
	// before runs with the power on.
	before func(c *cluster)
	// during starts the thing, and done says whether the victim is through with it.
	during func(c *cluster)
	done   func(c *cluster) bool
}

const victim = "3"

var stories = map[string]story{
	"split": {
		during: func(c *cluster) { c.split(1) },
		done: func(c *cluster) bool {
			// The child must have voted or taken an entry, since that is what a lost split would betray.
			child := c.status().Ranges[2].Range.Id
			c.state(child)
			return c.locate(victim, child).GetIndex() > 10
		},
	},
	"merge": {
		before: func(c *cluster) { c.split(1) },
		// It is canceled if the victim goes too early.
		during: func(c *cluster) { _ = c.tryMerge(1, c.status().Ranges[2].Range.Id) },
		done: func(c *cluster) bool {
			return c.state(1).Merge == nil && c.locate(victim, 1).GetIndex() >= c.state(1).Index
		},
	},
	"snapshot over a merge that was missed": {
		settings: partition.Config{LogBytes: 1 << 10},
		before: func(c *cluster) {
			c.missMerge()
			c.overflowLogs()
		},
		during: func(c *cluster) { c.isolate(victim, false) },
		done:   func(c *cluster) bool { return c.logs.count(`"installed snapshot" node=3 range=1`) > 0 },
	},
	"snapshot install": {
		before: func(c *cluster) { c.changeMembers(c.state(1).Range.MemberOn(victim), true); c.awaitRemoval() },
		during: func(c *cluster) { c.changeMembers(&clusterpb.Member{Node: victim, Replica: 50}, false) },
		done:   func(c *cluster) bool { return c.locate(victim, 1).GetRange() != nil },
	},
	"snapshot over an older, wider state": {
		settings: partition.Config{LogBytes: 1 << 10},
		before: func(c *cluster) {
			c.isolate(victim, true)
			c.split(1)
			c.overflowLogs()
		},
		during: func(c *cluster) { c.isolate(victim, false) },
		done:   func(c *cluster) bool { return c.logs.count(`"installed snapshot" node=3`) >= 2 },
	},
	"log truncation": {
		settings: partition.Config{LogBytes: 16 << 10},
		during: func(c *cluster) {
			for _, partitionKey := range []string{"a", "b", "c"} {
				must.OK(c.t, c.write(c.t.Context(), hundredRows(partitionKey)...))
			}
		},
		done: func(c *cluster) bool { return c.logs.count(`"truncated the log" node=3`) > 0 },
	},
	"removal": {
		during: func(c *cluster) { c.changeMembers(c.state(1).Range.MemberOn(victim), true) },
		done:   func(c *cluster) bool { return c.logs.count(`"removed replica" node=3`) > 0 },
	},
}

func (c *cluster) awaitRemoval() {
	must.Await(c.t, "the victim's replica is removed", func() bool { return c.logs.count(`"removed replica" node=3`) > 0 })
}

// TestAPowerCutAfterEachStep cuts the victim's power at its first sync in a story, then in a new cluster at
// its second, and so on until the story ends first. What a disk holds after a cut changes only at a sync,
// so this covers every step. Each time, the victim must come back and end up equal to the others.
func TestAPowerCutAfterEachStep(t *testing.T) {
	t.Parallel()
	for name, s := range stories {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			atEachSync(t, s.run)
		})
	}
}

// atEachSync calls run with 1, 2 and so on, until it reports that it did not reach that sync.
func atEachSync(t *testing.T, run func(t *testing.T, cutAt int) (reached bool)) {
	// Most of a run is spent waiting on Raft's timers, so several go at once.
	const atOnce = 6
	for first, ended := 1, false; !ended && !t.Failed(); first += atOnce {
		var runs sync.WaitGroup
		for cutAt := first; cutAt < first+atOnce; cutAt++ {
			runs.Go(func() {
				t.Run(fmt.Sprint("at sync ", cutAt), func(t *testing.T) {
					if !run(t, cutAt) && cutAt == first+atOnce-1 {
						ended = true
					}
				})
			})
		}
		runs.Wait()
	}
}

// powerCut takes some nodes' power at one moment, just before one of their syncs.
type powerCut struct {
	c     *cluster
	nodes map[string]*node
	syncs atomic.Int64
	cutAt int64
	// take returns the disks as the cut left them.
	take func() map[string]*vfs.MemFS
}

func (c *cluster) cutAtSync(cutAt int, ids ...string) *powerCut {
	p := &powerCut{c: c, nodes: make(map[string]*node), cutAt: int64(cutAt)}
	for _, id := range ids {
		p.nodes[id] = c.node(id)
	}
	p.take = sync.OnceValue(func() map[string]*vfs.MemFS {
		for _, id := range ids {
			c.detach(id)
		}
		disks := make(map[string]*vfs.MemFS)
		for id, n := range p.nodes {
			disks[id] = n.disk.CrashClone(vfs.CrashCloneCfg{})
		}
		return disks
	})
	for _, n := range p.nodes {
		n.beforeSync.Store(new(func() {
			if p.syncs.Add(1) >= p.cutAt {
				p.take()
			}
		}))
	}
	return p
}

func (p *powerCut) isCut() bool { return p.syncs.Load() >= p.cutAt }

// finish cuts the power now, unless the sync was reached, and stops the nodes.
func (p *powerCut) finish() (disks map[string]*vfs.MemFS, reached bool) {
	reached, disks = p.isCut(), p.take()
	for _, n := range p.nodes {
		p.c.stop(n)
	}
	return disks, reached
}

// run reports whether the victim reached its cutAt'th sync. If not, its power is cut at the story's end.
func (s story) run(t *testing.T, cutAt int) (reached bool) {
	c := newCluster(t, 3, 1, s.settings)
	c.leadFromNode1(0)
	c.leadFromNode1(1)
	c.fill(30)
	if s.before != nil {
		s.before(c)
	}

	power := c.cutAtSync(cutAt, victim)
	s.during(c)
	must.Await(t, "the story ends", func() bool { return power.isCut() || s.done(c) })
	disks, reached := power.finish()

	c.restorePower(disks)
	c.balance(must.Timeout)
	must.OK(t, c.write(t.Context(), op(entity.Insert, "afterwards", "", 0)))
	c.awaitWhole()
	c.awaitNoLeftovers()
	c.verify()
	return reached
}
