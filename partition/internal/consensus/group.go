// Package consensus runs Raft groups on hashicorp/raft, and is the only package that touches it.
//
// The library elects leaders and replicates the log. This package supplies what it lacks or gets
// wrong for our use: safe reads, truncation by size, snapshots that need no files, and a transport
// that many groups share. It knows nothing of what the commands mean.
package consensus

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"trestle/proto/clusterpb"
	"trestle/proto/wait"
)

var (
	// ErrNotLeader means that the request had no effect, and that another replica may serve it.
	ErrNotLeader = errors.New("not the leader")
	// ErrBusy means that the request had no effect, because too many are waiting.
	ErrBusy = errors.New("too many requests are waiting")
	// ErrOutcomeUnknown means that the command may or may not be applied.
	ErrOutcomeUnknown = errors.New("outcome unknown")
)

const (
	// Below a second, elections misfire on a busy machine. Failover from a dead process doesn't
	// wait for this: see LeaderGone.
	heartbeatTimeout = time.Second
	// A heartbeat carries no commit index, so this is how far an idle follower's state may lag.
	commitTimeout = time.Second
	// Raft limits an append by count alone, and an entry may hold megabytes.
	maxAppendEntries = 16
)

// StateMachine is what a group replicates. An error in its storage must stop the node.
type StateMachine interface {
	// Apply applies committed entries, without syncing them, and sets their Outcomes.
	Apply(entries []*Entry)
	// MakeDurable syncs all that has been applied.
	MakeDurable()
	// Snapshot returns a view of all that has been applied.
	Snapshot() (Snapshot, error)
}

// Config describes one replica.
type Config struct {
	RangeID uint64
	Self    *clusterpb.Member
	// State is what Machine holds, or nil if it holds nothing yet.
	// Such a replica may vote, but never campaigns, and waits for a snapshot.
	State   *clusterpb.RangeState
	Machine StateMachine
	// Storage is closed when the group stops.
	Storage   Storage
	Transport *Transport
	// LogBytes is how much of the log to keep for a member that is behind. It may grow to twice that between truncations.
	LogBytes int64
	Room     func() Room
	Logger   *slog.Logger
	Metrics  *Metrics
	// Fail stops the node after a storage error. It does not return.
	Fail func(error)
	// Elected, if set, is called when this replica becomes the leader.
	Elected func()
}

// Group is a running replica of a Raft group.
type Group struct {
	cfg     Config
	raft    *raft.Raft
	storage *timedStorage
	log     *raftLog
	votes   *voteStore
	inbox   chan raft.RPC

	// ctx ends when the group stops.
	ctx        context.Context
	cancel     context.CancelFunc
	background sync.WaitGroup

	// applied is the last entry that the state machine has finished with. Raft's own
	// AppliedIndex is only the last that it has handed over.
	applied  atomic.Uint64
	advanced wait.Signal

	proposals proposalQueue
	reads     *wait.Rounds
	// servingTerm is the term of the last empty command that this replica committed as leader.
	servingTerm atomic.Uint64
	// lastWitness is the replica that last confirmed a read. Only the round of reads in progress uses it.
	lastWitness uint64
	followers   followers
	// snapshotsOut counts the snapshots being sent, during which the log is not truncated.
	snapshotsOut atomic.Int32
	// heldByAll is an entry that every member holds, as the leader last reckoned. If it is wrong, the cost is a snapshot.
	heldByAll atomic.Uint64
	handover  handover
	preVote   atomic.Pointer[candidacy]
}

// Open starts a replica. Boot, a split and a snapshot's installation all come through here.
func Open(cfg Config) (*Group, error) {
	g := &Group{cfg: cfg, storage: &timedStorage{Storage: cfg.Storage, durations: cfg.Metrics.fsyncs}, inbox: make(chan raft.RPC)}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	g.reads = wait.NewRounds(g.confirmReads)
	g.applied.Store(cfg.State.GetIndex())
	if err := g.start(); err != nil {
		g.cancel()
		return nil, errors.Join(fmt.Errorf("open range %d: %w", cfg.RangeID, err), cfg.Storage.Close())
	}
	g.background.Go(g.keepLogBounded)
	g.background.Go(g.countLeaderships)
	if len(g.voters()) == 1 {
		g.Campaign()
	}
	return g, nil
}

func (g *Group) start() (err error) {
	state := g.cfg.State
	if g.log, err = openLog(g.storage, state.GetIndex(), state.GetTerm(), g.cfg.Fail); err != nil {
		return err
	}
	if g.votes, err = openVotes(g.storage, state.GetTerm(), g.cfg.Fail); err != nil {
		return err
	}
	sender := &sender{Group: g, started: make(chan struct{})}
	defer close(sender.started)
	g.raft, err = raft.NewRaft(&raft.Config{
		ProtocolVersion:  raft.ProtocolVersionMax,
		LocalID:          serverID(g.cfg.Self.Replica),
		HeartbeatTimeout: heartbeatTimeout,
		ElectionTimeout:  heartbeatTimeout,
		// Heartbeats queue behind a follower's fsync, so the lease is as long as Raft allows.
		// It only makes a cut-off leader step down; no read relies on it.
		LeaderLeaseTimeout: heartbeatTimeout,
		CommitTimeout:      commitTimeout,
		MaxAppendEntries:   maxAppendEntries,
		BatchApplyCh:       true,
		// The state is already on disk, so Raft takes no snapshots and restores none.
		SnapshotInterval:         24 * time.Hour,
		SnapshotThreshold:        math.MaxUint64,
		NoSnapshotRestoreOnStart: true,
		NoLegacyTelemetry:        true,
		Logger:                   newRaftLogger(g.cfg.Logger),
	}, fsm{g}, lazyLog{g.log, g}, g.votes, snapshotStore{g}, sender)
	return err
}

// Stop stops the replica, and returns once it no longer touches its storage or state machine.
func (g *Group) Stop() error {
	g.cancel()
	g.advanced.Raise()
	err := g.raft.Shutdown().Error()
	g.background.Wait()
	return errors.Join(err, g.cfg.Storage.Close())
}

// Leader returns the node that this replica takes for the leader, or "".
func (g *Group) Leader() string {
	node, _ := g.raft.LeaderWithID()
	return string(node)
}

// IsLeader reports whether this replica believes that it leads. Only Read can confirm it.
func (g *Group) IsLeader() bool { return g.raft.State() == raft.Leader }

// Term returns the highest term that the replica has seen.
func (g *Group) Term() uint64 { return g.votes.term() }

// Committed returns the last entry that the replica knows to be committed. No later one has begun to be applied.
func (g *Group) Committed() uint64 { return g.raft.CommitIndex() }

// Behind reports whether the replica's log has entries that it has not applied.
func (g *Group) Behind() bool { return g.raft.LastIndex() > g.applied.Load() }

// wait waits for a future, which may never resolve if the group stops.
func (g *Group) wait(ctx context.Context, future raft.Future) error {
	resolved := make(chan error, 1)
	go func() { resolved <- future.Error() }()
	select {
	case err := <-resolved:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-g.ctx.Done():
		return raft.ErrRaftShutdown
	}
}
