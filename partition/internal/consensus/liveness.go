package consensus

import (
	"slices"
	"sync/atomic"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/wait"
)

// Failure is detected once for each pair of nodes, and not by each group's heartbeats, so an idle group costs nothing.
// A node pings another only while none of its calls to it is being answered. A wrong suspicion can cost an election
// but never correctness, because no read relies on a lease.
const (
	pingInterval = 125 * time.Millisecond
	// A node is silent after this many intervals without a reply. The first ping leaves at the end of the first.
	silentIntervals = 5
	// A silent node that no group has as a member is no longer pinged. That is checked once in so many intervals.
	forgetIntervals = 80
)

// peer is what this node has heard from another, in the replies to its own calls.
// The other's calls don't count, since they would hide a connection that works only one way.
type peer struct {
	node string
	// watched is set while watch runs, and replied by each frame of replies.
	watched, replied atomic.Bool

	silent, stalled, shortOfRoom, version3 atomic.Bool
	// epoch changes whenever the node stops leading any replica.
	epoch atomic.Uint64
	// changed is raised when the node goes down or comes back.
	changed wait.Signal
}

func (p *peer) down() bool { return p.silent.Load() || p.stalled.Load() }

// peer returns what is known of a node, and makes sure that it is being watched.
func (t *Transport) peer(node string) *peer {
	found, ok := t.peers.Load(node)
	if !ok {
		found, _ = t.peers.LoadOrStore(node, &peer{node: node})
	}
	p := found.(*peer)
	if !p.watched.Load() && !p.watched.Swap(true) {
		go t.watch(p)
	}
	return p
}

// watch counts intervals rather than time, and not those that end late. So a node that was paused, or is short of CPU,
// doesn't blame the others for what it has not had the chance to hear.
func (t *Transport) watch(p *peer) {
	var pinging atomic.Bool
	for quiet, began := 0, time.Now(); wait.Pause(t.ctx, pingInterval); began = time.Now() {
		t.noteInterval(time.Since(began))
		if p.version3.Load() && !p.silent.Load() {
			t.heartbeatVersion3(p)
		}
		if p.replied.Swap(false) {
			quiet = 0
			continue
		}
		if !pinging.Swap(true) {
			go func() {
				defer pinging.Store(false)
				t.Ping(t.ctx, p.node)
			}()
		}
		if time.Since(began) > 2*pingInterval {
			continue
		}
		if quiet++; quiet >= silentIntervals && !p.silent.Swap(true) {
			t.announceChange(p)
		}
		if quiet%forgetIntervals == 0 && !slices.ContainsFunc(t.runningGroups(), func(g *Group) bool { return g.memberOn(p.node) != nil }) {
			p.watched.Store(false)
			// A group may have gained the node as a member just now.
			t.announceChange(p)
			return
		}
	}
}

// noteInterval has the leaders check their terms, if one of watch's intervals took long enough for them to be replaced.
func (t *Transport) noteInterval(took time.Duration) {
	if took >= (silentIntervals-1)*pingInterval {
		t.pauses.Add(1)
		for _, g := range t.runningGroups() {
			g.alert()
		}
	}
}

// heard takes what a frame of replies says of its sender.
func (t *Transport) heard(p *peer, standing *clusterpb.Standing) {
	p.replied.Store(true)
	if p.version3.Store(standing == nil); standing != nil {
		t.noteRoom(p, standing.ShortOfRoom)
	}
	wasSilent, wasStalled, epoch := p.silent.Swap(false), p.stalled.Swap(standing.GetStalled()), p.epoch.Swap(standing.GetEpoch())
	if wasSilent || wasStalled != standing.GetStalled() {
		t.announceChange(p)
	} else if epoch != standing.GetEpoch() {
		t.alertFollowersOf(p)
	}
}

func (t *Transport) noteRoom(p *peer, short bool) {
	if was := p.shortOfRoom.Swap(short); short && !was {
		t.peersShortOfRoom.Add(1)
	} else if was && !short {
		t.peersShortOfRoom.Add(-1)
	}
}

// describeSelf adds to a frame of replies what the caller's peer needs.
func (t *Transport) describeSelf(standing *clusterpb.Standing) *clusterpb.Standing {
	standing.Epoch, standing.Stalled, standing.ShortOfRoom = t.epoch.Load(), t.stalledWrites.Load() > 0, t.cfg.Room() >= RoomLow
	return standing
}

func (t *Transport) announceChange(p *peer) {
	p.changed.Raise()
	for _, g := range t.runningGroups() {
		g.alert()
	}
}

func (t *Transport) alertFollowersOf(p *peer) {
	for _, g := range t.runningGroups() {
		if node, _ := g.raft.LeaderWithID(); string(node) == p.node {
			g.alert()
		}
	}
}

func (t *Transport) runningGroups() (groups []*Group) {
	for g := range t.groups.Range {
		groups = append(groups, g.(*Group))
	}
	return groups
}

// isDown reports whether a member's node is silent, or stuck on its disk.
func (g *Group) isDown(member *clusterpb.Member) bool {
	return member.Node != g.cfg.Self.Node && g.cfg.Transport.peer(member.Node).down()
}
