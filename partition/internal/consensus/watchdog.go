package consensus

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/hashicorp/raft"

	"trestle/proto/clusterpb"
	"trestle/proto/wait"
)

// Raft's own timers never fire. Each group's watchdog does their work instead, when it is alerted: because a node has
// gone down or come back, because the leader's epoch has changed, or because Raft's state has.
const (
	// never is the length of Raft's timers.
	never = 100 * 365 * 24 * time.Hour
	// A watchdog that nothing alerts looks after about this long, which bounds the harm of an alert that was missed.
	recheckAfter = 5 * time.Minute

	// A leader that has no majority resigns after this long, so that routers stop waiting for it.
	resignAfter = 500 * time.Millisecond
	// After an append or a snapshot has failed, Raft is made to try again after this long.
	resendAfter = time.Second
	// A replica that has just opened looks for its leader after the first, and campaigns only after the second.
	// Until then the election belongs to whichever replica a split or a bootstrap has chosen.
	openingPause, openingGrace = 200 * time.Millisecond, time.Second
	// A replica with no leader reports that after the first, and then once in each of the second.
	leaderlessAfter, leaderlessEvery = 2 * time.Second, 3 * time.Second

	askTimeout = 500 * time.Millisecond
)

// watchdog is the memory of one group's.
type watchdog struct {
	*Group
	opened time.Time

	// As a leader: since when it has had no majority, and when to resend. Each is zero otherwise.
	cutOff, resend time.Time
	// As a follower: the leader's term and epoch when it last said that it leads this replica.
	// As a leader: its own term, and its node's pauses, when the voters last had no later term.
	confirmed struct{ term, epoch uint64 }
	// With no leader: when to try for one, and when to report it.
	try, report        time.Time
	tries, candidacies wait.Backoff
}

// alert has the watchdog look again. It never waits.
func (g *Group) alert() {
	select {
	case g.alerts <- struct{}{}:
	default:
	}
}

// observe runs in Raft's main loop.
func (g *Group) observe(o *raft.Observation) bool {
	switch change := o.Data.(type) {
	case raft.RaftState:
		if led := g.leading.Swap(change == raft.Leader); change == raft.Leader {
			// Only the winner counts it, so that the nodes' counts add up.
			g.cfg.Metrics.leaderChanges.Inc()
			g.cfg.Events.Elected()
		} else if led {
			g.cfg.Transport.epoch.Add(1)
		}
		g.alert()
	case raft.LeaderObservation:
		g.alert()
	}
	return false
}

func (g *Group) runWatchdog() {
	w := &watchdog{Group: g, opened: time.Now()}
	w.tries = wait.Backoff{First: 40 * time.Millisecond, Longest: time.Second, Jitter: 0.5}
	w.candidacies = wait.Backoff{First: candidacyTimeout, Longest: 8 * candidacyTimeout, Jitter: 0.25}
	for timer := time.NewTimer(openingPause); ; {
		select {
		case <-g.alerts:
		case <-timer.C:
			w.confirmed.term = 0
		case <-g.ctx.Done():
			return
		}
		if next := w.look(); next.IsZero() {
			timer.Reset(recheckAfter + rand.N(recheckAfter))
		} else {
			timer.Reset(time.Until(next))
		}
	}
}

// look returns when to look again, or the zero time if all is well.
func (w *watchdog) look() (next time.Time) {
	if w.IsLeader() {
		if next = w.lead(); w.cutOff.IsZero() && !w.confirmTerm() {
			next = time.Now().Add(askTimeout)
		}
	} else if w.cutOff, w.resend = (time.Time{}), (time.Time{}); !w.confirmLeader() {
		next = time.Now().Add(askTimeout)
	}
	if w.Leader() == "" {
		return w.seekLeader()
	}
	w.try, w.report = time.Time{}, time.Time{}
	w.tries.Reset()
	w.candidacies.Reset()
	return next
}

func (w *watchdog) lead() (next time.Time) {
	if !w.majorityIsUp() {
		if w.cutOff.IsZero() {
			w.cutOff = time.Now()
		} else if time.Since(w.cutOff) >= resignAfter {
			w.raiseTerm(w.Term() + 1)
		}
		return w.cutOff.Add(resignAfter)
	}
	w.cutOff = time.Time{}

	abandoned := false
	for _, member := range w.others() {
		if p := w.progressOf(member); !w.isDown(member) {
			if abandoned = abandoned || p.abandoned; p.told < p.match {
				w.pushCommitAfter(member, commitPushDelay)
			}
		}
	}
	switch {
	case !abandoned:
		w.resend = time.Time{}
	case w.resend.IsZero() || !time.Now().Before(w.resend):
		if !w.resend.IsZero() {
			// Only a new entry wakes Raft's sender.
			w.addEmptyEntry()
		}
		w.resend = time.Now().Add(resendAfter)
	}
	return w.resend
}

func (g *Group) majorityIsUp() bool {
	voters, up := g.voters(), 0
	for _, voter := range voters {
		if !g.isDown(voter) {
			up++
		}
	}
	return up > len(voters)/2
}

// confirmTerm has a leader resign if the voters have gone on without it. Nobody tells one that was replaced and
// removed while its node stood still, and an idle one sends nothing. It reports false if it should ask again.
func (w *watchdog) confirmTerm() bool {
	term, pauses := w.Term(), w.cfg.Transport.pauses.Load()
	if w.confirmed.term == term && w.confirmed.epoch == pauses {
		return true
	}
	ctx, cancel := context.WithTimeout(w.ctx, askTimeout)
	defer cancel()
	type answer struct {
		term uint64
		err  error
	}
	voters := w.voters()
	answers := make(chan answer, len(voters))
	for _, voter := range voters {
		if voter.Replica == w.cfg.Self.Replica {
			answers <- answer{term: term}
			continue
		}
		go func() {
			reply, err := w.askTerm(ctx, voter, &clusterpb.AskTerm{})
			answers <- answer{reply.GetTerm(), err}
		}()
	}
	agreed, gone := 0, 0
	for range voters {
		a := <-answers
		if _, refused := errors.AsType[refusedError](a.err); refused {
			gone++
		} else if a.err == nil {
			agreed++
		}
		if a.term > term || len(voters)-gone <= len(voters)/2 {
			w.raiseTerm(max(a.term, term+1))
			return true
		}
		if agreed > len(voters)/2 {
			w.confirmed.term, w.confirmed.epoch = term, pauses
			return true
		}
	}
	return false
}

// confirmLeader asks the leader whether it still leads this replica, unless its epoch says that nothing has changed.
// It reports false if it should ask again.
func (w *watchdog) confirmLeader() bool {
	term := w.Term()
	node, id := w.raft.LeaderWithID()
	if w.Leader() == "" || node == "" || string(node) == w.cfg.Self.Node {
		return true
	}
	// The epoch is read first. It changes only after the leadership has ended, so an end after the answer alerts again.
	p := w.cfg.Transport.peer(string(node))
	epoch := p.epoch.Load()
	if p.version3.Load() || w.confirmed.term == term && w.confirmed.epoch == epoch {
		return true
	}
	ctx, cancel := context.WithTimeout(w.ctx, askTimeout)
	defer cancel()
	reply, err := w.askTerm(ctx, memberAt(id, node), &clusterpb.AskTerm{})
	_, refused := errors.AsType[refusedError](err)
	switch {
	case p.version3.Load():
	case err != nil && !refused, w.Term() != term:
		return false
	case reply.GetSuccess() && reply.Term == term:
		w.confirmed.term, w.confirmed.epoch = term, epoch
	default:
		w.endedTerm.Store(term)
	}
	return true
}

func (w *watchdog) seekLeader() (next time.Time) {
	now := time.Now()
	if w.try.IsZero() {
		w.try, w.report = now.Add(w.turn()), now.Add(leaderlessAfter)
	}
	if !now.Before(w.report) {
		w.report = now.Add(leaderlessEvery)
		w.cfg.Events.Leaderless()
	}
	graceEnds := w.opened.Add(openingGrace + w.turn())
	switch busy := w.electionEnds(); {
	case now.Before(w.try):
	case now.Before(busy):
		w.try = busy
	case now.Before(w.opened.Add(openingPause)):
		w.try = w.opened.Add(openingPause)
	case now.Before(graceEnds):
		w.callForLeader()
		w.try = graceEnds
	case !w.mayCampaign():
		w.callForLeader()
		w.try = time.Now().Add(w.tries.Next())
	case !w.majorityIsUp():
		// A node that comes back alerts the watchdog.
		return w.report
	case w.winsPreVote():
		w.campaign(w.candidacies.Next())
	default:
		w.try = time.Now().Add(w.tries.Next())
	}
	if w.report.Before(w.try) {
		return w.report
	}
	return w.try
}

// callForLeader has whichever member leads make itself known.
func (g *Group) callForLeader() {
	for _, member := range g.others() {
		if member.Voter && !g.isDown(member) {
			go func() { _, _ = g.askTerm(g.ctx, member, &clusterpb.AskTerm{Leaderless: true}) }()
		}
	}
}

// Leader returns the node that this replica takes for the leader, or "" if it knows none or that one seems to be gone.
func (g *Group) Leader() string {
	address, _ := g.raft.LeaderWithID()
	node := string(address)
	if node == "" || node == g.cfg.Self.Node {
		return node
	}
	if p := g.cfg.Transport.peer(node); p.down() || g.endedTerm.Load() == g.Term() || g.missesHeartbeatsOf(p) {
		return ""
	}
	return node
}
