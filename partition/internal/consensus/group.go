package consensus

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"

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

// Raft limits an append by count alone, and an entry may hold megabytes.
const maxAppendEntries = 16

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
	Logger   *slog.Logger
	Metrics  *Metrics
	// Fail stops the node after a storage error. It does not return.
	Fail   func(error)
	Events Events
}

// Events is told what becomes of a replica. Its methods must not wait.
type Events interface {
	// Elected is called when the replica becomes the leader.
	Elected()
	// Leaderless is called every few seconds while it knows no leader. It may have been removed.
	Leaderless()
	// Wedged is called if a transfer has stuck, after which Raft refuses all commands until it is opened again.
	Wedged()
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

	alerts   chan struct{}
	leading  atomic.Bool
	election atomic.Pointer[election]
	// endedTerm is one whose leader has said that it no longer leads this replica.
	endedTerm atomic.Uint64
}

// Open starts a replica. Boot, a split and a snapshot's installation all come through here.
func Open(cfg Config) (*Group, error) {
	g := &Group{cfg: cfg, storage: newTimedStorage(cfg), inbox: make(chan raft.RPC), alerts: make(chan struct{}, 1)}
	g.election.Store(new(election))
	g.ctx, g.cancel = context.WithCancel(context.Background())
	g.reads = wait.NewRounds(g.confirmReads)
	g.applied.Store(cfg.State.GetIndex())
	if err := g.start(); err != nil {
		g.cancel()
		return nil, errors.Join(fmt.Errorf("open range %d: %w", cfg.RangeID, err), cfg.Storage.Close())
	}
	g.raft.RegisterObserver(raft.NewObserver(nil, false, g.observe))
	cfg.Transport.groups.Store(g, nil)
	g.background.Go(g.keepLogBounded)
	g.background.Go(g.runWatchdog)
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
	g.raft, err = raft.NewRaft(&raft.Config{
		ProtocolVersion: raft.ProtocolVersionMax,
		LocalID:         serverID(g.cfg.Self.Replica),
		// The watchdog does the work of these.
		HeartbeatTimeout: never, ElectionTimeout: never, LeaderLeaseTimeout: never, CommitTimeout: never, PreVoteDisabled: true,
		MaxAppendEntries: maxAppendEntries,
		BatchApplyCh:     true,
		// The state is already on disk, so Raft takes no snapshots and restores none.
		SnapshotInterval:         never,
		SnapshotThreshold:        math.MaxUint64,
		NoSnapshotRestoreOnStart: true,
		NoLegacyTelemetry:        true,
		Logger:                   newRaftLogger(g.cfg.Logger),
	}, fsm{g}, lazyLog{g.log, g}, g.votes, snapshotStore{g}, &sender{g})
	return err
}

// Stop stops the replica, and returns once it no longer touches its storage or state machine.
func (g *Group) Stop() error {
	g.cancel()
	g.cfg.Transport.groups.Delete(g)
	g.advanced.Raise()
	err := g.raft.Shutdown().Error()
	g.background.Wait()
	return errors.Join(err, g.cfg.Storage.Close())
}

// IsLeader reports whether this replica believes that it leads. Only Read can confirm it.
func (g *Group) IsLeader() bool { return g.raft.State() == raft.Leader }

// Term returns the highest term that the replica has seen.
func (g *Group) Term() uint64 { return g.votes.term() }

// Committed returns the last entry that the replica knows to be committed. No later one has begun to be applied.
func (g *Group) Committed() uint64 { return g.raft.CommitIndex() }

// Applied returns the last entry that the state machine has finished with.
func (g *Group) Applied() uint64 { return g.applied.Load() }

// LastIndex returns the last entry in the replica's log.
func (g *Group) LastIndex() uint64 { return g.raft.LastIndex() }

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
