// Package balance decides where replicas and leaders should be, and when ranges split and merge.
//
// The node that leads the catalog surveys the cluster, plans a step for each range that needs one,
// and asks those ranges' leaders to take them. Each step names the state that it was planned for, and the
// range refuses it in any other. So a stale survey, or two balancers at once, can waste work but do no harm.
package balance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/wait"
	"trestle/router"
	"trestle/server/internal/parallel"
)

const (
	// DefaultDeadAfter is how long a node may be silent before its replicas are rebuilt elsewhere.
	DefaultDeadAfter = 10 * time.Minute

	idleInterval = time.Second
	// For a while after a step, the next is likely to be due soon.
	busyInterval = 100 * time.Millisecond
	busyFor      = 2 * time.Second

	busyPerRange, idlePerRange = 150 * time.Microsecond, 3 * time.Millisecond
	longestIdle                = 10 * time.Second

	stepTimeout = 3 * time.Second
	// A split reads half of its range to find the key.
	splitTimeout = 10 * time.Minute
)

// Balancer runs on every node, and acts on the one that leads the catalog.
type Balancer struct {
	Cluster Cluster
	Router  *router.Router
	// Leads reports whether this node leads the catalog.
	Leads     func() bool
	DeadAfter time.Duration
	Merges    MergePolicy
	// ScrubEvery is how often each range's replicas are compared.
	ScrubEvery time.Duration
	Logger     *slog.Logger
	// Note is told what the balancer does. It must not wait.
	Note func(kind, node, text string, ranges ...uint64)

	scrubber scrubber
	// latest is nil unless the node leads the catalog.
	latest atomic.Pointer[Survey]

	splits    sync.WaitGroup
	mu        sync.Mutex
	splitting map[uint64]bool
}

// Run balances until ctx ends.
func (b *Balancer) Run(ctx context.Context) {
	defer b.splits.Wait()
	b.splitting = make(map[uint64]bool)
	b.scrubber.every = cmp.Or(b.ScrubEvery, 24*time.Hour)
	var p *planner
	var steppedAt time.Time
	for interval := busyInterval; wait.Pause(ctx, interval); {
		if !b.Leads() {
			p, interval = nil, 2*busyInterval
			b.latest.Store(nil)
			continue
		}
		if p == nil {
			p = newPlanner(b.DeadAfter, b.Merges)
		}
		if b.round(ctx, p) {
			steppedAt = time.Now()
		}
		interval = pauseFor(len(p.memory), time.Since(steppedAt) < busyFor)
	}
}

// Reports returns what the nodes said in the balancer's last survey.
func (b *Balancer) Reports() (reports []*clusterpb.NodeReport) {
	if survey := b.latest.Load(); survey != nil {
		for _, n := range survey.nodes {
			if n.up() {
				reports = append(reports, n.report)
			}
		}
	}
	return reports
}

// pauseFor returns the pause between two rounds. A survey's cost grows with the ranges, and so the pause must too.
func pauseFor(ranges int, busy bool) time.Duration {
	pause := max(busyInterval, time.Duration(ranges)*busyPerRange)
	if busy {
		return pause
	}
	return max(pause, idleInterval, min(time.Duration(ranges)*idlePerRange, longestIdle))
}

// round reports whether any step succeeded, or is still running.
func (b *Balancer) round(ctx context.Context, p *planner) bool {
	if err := within(ctx, stepTimeout, b.Router.Sync); err != nil {
		return false
	}
	// A split that ends during the survey may not show in it, so this comes first.
	b.mu.Lock()
	splitting := maps.Clone(b.splitting)
	b.mu.Unlock()
	catalog := b.Router.Catalog()
	survey := TakeSurvey(ctx, b.Cluster, catalog)
	b.latest.Store(survey)
	steps := p.plan(survey, splitting, time.Now())

	for _, cmd := range survey.CatalogUpdates(catalog) {
		if observed := cmd.GetObserveNode(); observed.GetDead() {
			b.Logger.Warn("a node is dead; rebuilding its replicas elsewhere", "dead_node", observed.Id, "address", observed.Address)
			b.Note("node", observed.Id, "Taken for dead: its replicas are rebuilt elsewhere")
		}
		err := within(ctx, stepTimeout, func(ctx context.Context) error {
			_, err := b.Router.ChangeCatalog(ctx, cmd)
			return err
		})
		if err != nil {
			return false
		}
	}
	stepped := b.takeAll(ctx, steps)
	return b.scrub(ctx, survey, catalog.Version()) || stepped || len(splitting) > 0
}

// scrub reports whether it has started any, since a small range is done at once. Whatever fails is planned again.
func (b *Balancer) scrub(ctx context.Context, survey *Survey, version uint32) bool {
	commands := b.scrubber.plan(survey, version, time.Now())
	var sending sync.WaitGroup
	for _, d := range survey.disputes() {
		sending.Go(func() {
			_ = within(ctx, stepTimeout, func(ctx context.Context) error {
				_, err := b.Cluster.Call(ctx, d.node.Id, &clusterpb.CallRequest{RangeId: d.RangeId, Kind: &clusterpb.CallRequest_Dispute{Dispute: &clusterpb.Dispute{Copies: d.copies}}})
				return err
			})
		})
	}
	for _, cmd := range commands {
		sending.Go(func() {
			_ = within(ctx, stepTimeout, func(ctx context.Context) error {
				_, err := b.Router.CallRange(ctx, cmd.rangeID, &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_Command{Command: cmd.Command}})
				return err
			})
		})
	}
	sending.Wait()
	return len(commands) > 0
}

// takeAll waits for all but splits, so that the next survey shows what the steps did.
func (b *Balancer) takeAll(ctx context.Context, steps []step) (anyTaken bool) {
	var quick []step
	for _, s := range steps {
		if s.kind != splitRange {
			quick = append(quick, s)
			continue
		}
		b.mu.Lock()
		b.splitting[s.shard.Id], anyTaken = true, true
		b.mu.Unlock()
		b.splits.Go(func() {
			if !b.take(ctx, s, splitTimeout) {
				wait.Pause(ctx, idleInterval)
			}
			b.mu.Lock()
			defer b.mu.Unlock()
			delete(b.splitting, s.shard.Id)
		})
	}
	taken := parallel.Map(quick, func(s step) bool { return b.take(ctx, s, stepTimeout) })
	return anyTaken || slices.Contains(taken, true)
}

func (b *Balancer) take(ctx context.Context, s step, timeout time.Duration) bool {
	err := within(ctx, timeout, func(ctx context.Context) error {
		req, err := b.requestFor(ctx, s)
		if err != nil {
			return err
		}
		resp, err := b.Cluster.Call(ctx, s.shard.leader.Id, req)
		if resp.GetRefusal() != clusterpb.Refusal_REFUSAL_UNSPECIFIED {
			return errors.New(resp.Refusal.String())
		}
		return err
	})
	logger := b.Logger.With("range", s.shard.Id, "step", s.kind, "why", s.why)
	if s.member != nil {
		logger = logger.With("on", s.member.Node)
	} else if s.right != nil {
		logger = logger.With("absorbed", s.right.Id)
	}
	if err != nil {
		logger.Debug("a step failed, and will be planned again", "error", err)
	} else {
		logger.Info("changed a range")
		b.noteStep(s)
	}
	return err == nil
}

// requestFor takes a new id for each try of a split or an addition, so that no id is ever used twice.
func (b *Balancer) requestFor(ctx context.Context, s step) (*clusterpb.CallRequest, error) {
	var id uint64
	if s.kind == splitRange || s.kind == addReplica {
		outcome, err := b.Router.ChangeCatalog(ctx, &clusterpb.Command{Kind: &clusterpb.Command_AllocateId{AllocateId: &clusterpb.AllocateId{}}})
		if err != nil {
			return nil, err
		}
		id = outcome.Number
	}
	req := &clusterpb.CallRequest{RangeId: s.shard.Id}
	switch s.kind {
	case splitRange:
		req.Kind = &clusterpb.CallRequest_Split{Split: &clusterpb.SplitRequest{ChildId: id, Generation: s.shard.Generation, Reason: s.shard.report.Split}}
	case mergeRanges:
		req.Kind = &clusterpb.CallRequest_Merge{Merge: &clusterpb.Merge{
			LeftId: s.shard.Id, LeftGeneration: s.shard.Generation, RightId: s.right.Id, RightGeneration: s.right.Generation,
		}}
	case handOver:
		req.Kind = &clusterpb.CallRequest_Transfer{Transfer: s.member}
	default:
		member := &clusterpb.Member{Node: s.member.Node, Replica: max(id, s.member.Replica), Voter: s.kind == promoteReplica}
		req.Kind = &clusterpb.CallRequest_ChangeMembers{ChangeMembers: &clusterpb.ChangeMembersRequest{
			Member: member, Remove: s.kind == removeReplica, IfLost: s.ifLost, MembersIndex: s.shard.state.MembersIndex,
		}}
	}
	return req, nil
}

func within(ctx context.Context, timeout time.Duration, do func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return do(ctx)
}

func (b *Balancer) noteStep(s step) {
	note := func(kind, node, format string, others ...uint64) {
		b.Note(kind, node, fmt.Sprintf(format, s.shard.Id)+" ("+s.why+")", append(others, s.shard.Id)...)
	}
	switch s.kind {
	case splitRange:
		note("split", s.shard.leader.Id, "Split range %d")
	case mergeRanges:
		note("merge", s.shard.leader.Id, fmt.Sprint("Merged range ", s.right.Id, " into range %d"), s.right.Id)
	case handOver:
		note("election", s.member.Node, "Was handed range %d")
	case addReplica:
		note("replica", s.member.Node, "Began to copy range %d")
	case promoteReplica:
		note("replica", s.member.Node, "Now votes in range %d")
	case removeReplica:
		note("replica", s.member.Node, "Left range %d")
	}
}
