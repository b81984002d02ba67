package balance

import (
	"cmp"
	"slices"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

const (
	// A node receives this many new replicas at once.
	maxIncoming = 4
	maxSplits   = 4
	// A non-voter that gets nowhere for this long is removed, and the move is tried afresh.
	stuckAfter = 30 * time.Second
	// A range that was moved or handed over for balance is left alone this long.
	moveCooldown     = 30 * time.Second
	handoverCooldown = 10 * time.Second
	// A node is given nothing for balance until it has been up this long.
	minUptime = 3 * time.Second
	// Each new figure for a range's load counts for this much, each second.
	loadSmoothing = 0.1
)

type stepKind string

const (
	addReplica     stepKind = "add a replica"
	promoteReplica stepKind = "promote a replica"
	removeReplica  stepKind = "remove a replica"
	handOver       stepKind = "hand over leadership"
	splitRange     stepKind = "split"
	mergeRanges    stepKind = "merge"
)

// step is one change to one range, which its leader carries out.
type step struct {
	kind  stepKind
	shard *shard
	// member is the replica concerned. One that is to be added has no id yet.
	member *clusterpb.Member
	// ifLost has the leader check that the member has not come back since the survey.
	ifLost bool
	// right is the range that is to be absorbed.
	right *shard
	why   string
}

// planner decides the next steps from each survey. A move is several steps, each of which follows from
// what the survey shows, so a new planner takes up where a lost one stopped. What it remembers
// only keeps it from changing its mind.
type planner struct {
	liveness    *liveness
	mergePolicy MergePolicy
	memory      map[uint64]*rangeMemory
	lastPlan    time.Time
	// passedOver is how many of the most promising ranges have been weighed without any move being found.
	passedOver int
}

type rangeMemory struct {
	load float64
	// leaving is the node that the move in progress is meant to relieve.
	leaving               string
	movedAt, handedOverAt time.Time
	// nonVoter is the replica that is being added. It last made progress at progressAt, when it reached the index match.
	nonVoter, match uint64
	progressAt      time.Time
	// The range last had a little load at activeAt, and much at busyAt.
	activeAt, busyAt time.Time
	// partner is the right neighbour that it is to merge with, which was last tried at mergedAt.
	partner  uint64
	mergedAt time.Time
}

// round is the making of one plan.
type round struct {
	*planner
	*Survey
	now               time.Time
	replicas, leaders *ledger
	incoming          map[*node]int
	incomingBytes     map[*node]int64
	// zones are those of the nodes that take replicas, and receivers counts such nodes that can take another now.
	zones     []string
	receivers int
	// splitsLeft and loadSplitsLeft are how many more may begin.
	splitsLeft, loadSplitsLeft int
}

func newPlanner(deadAfter time.Duration, merges MergePolicy) *planner {
	merges.After = cmp.Or(merges.After, DefaultMergeAfter)
	return &planner{liveness: &liveness{deadAfter: deadAfter}, mergePolicy: merges, memory: make(map[uint64]*rangeMemory)}
}

// plan returns at most one step for each range. Those that are splitting or merging get none.
func (p *planner) plan(s *Survey, splitting map[uint64]bool, now time.Time) []step {
	p.liveness.observe(s, now)
	r := p.newRound(s, len(splitting), now)

	var steps []step
	var candidates []*shard
	for _, sh := range s.ranges {
		// Which of two differing replicas is right is for an operator to say. Until then, none is copied or removed.
		if sh.leader == nil || splitting[sh.Id] || sh.state.Merge != nil || len(sh.differing) > 0 {
			continue
		}
		if next := r.necessaryStep(sh); next != nil {
			steps = append(steps, *next)
		} else if r.mayDisturb(sh) {
			candidates = append(candidates, sh)
		}
	}
	merges, candidates := r.mergeNeighbours(candidates)
	return slices.Concat(steps, merges, r.evenOut(candidates))
}

func (p *planner) newRound(s *Survey, splitting int, now time.Time) *round {
	loads := p.smoothLoads(s, now)
	r := &round{
		planner: p, Survey: s, now: now, replicas: newLedger(s, loads, true), leaders: newLedger(s, loads, false),
		incoming: make(map[*node]int), incomingBytes: make(map[*node]int64), splitsLeft: maxSplits - splitting,
		// More ranges than cores would serve no more load.
		loadSplitsLeft: 1 - len(s.ranges) - splitting,
	}
	for _, n := range s.nodes {
		if n.stays() {
			r.loadSplitsLeft += int(n.report.GetCores())
		}
		if r.receivers += oneIf(n.takesReplicas()); n.takesReplicas() && !slices.Contains(r.zones, n.Zone) {
			r.zones = append(r.zones, n.Zone)
		}
	}
	for _, sh := range s.ranges {
		memory := p.memory[sh.Id]
		memory.noteActivity(sh, now)
		if len(sh.Members) <= s.wanted(sh) && sh.leader != nil {
			memory.leaving = ""
		}
		r.leaders.move(sh, nil, sh.leader)
		for _, member := range sh.Members {
			if member.Node != memory.leaving {
				r.replicas.move(sh, nil, s.node(member.Node))
			}
			if !member.Voter {
				r.expect(sh, s.node(member.Node))
			}
		}
	}
	r.replicas.noteMean(s)
	r.leaders.noteMean(s)
	return r
}

// expect notes that a node is receiving a replica.
func (r *round) expect(sh *shard, to *node) {
	r.incoming[to]++
	r.receivers -= oneIf(r.incoming[to] == maxIncoming && to.takesReplicas())
	r.incomingBytes[to] += sh.state.GetSize()
}

// smoothLoads keeps a range's last figure while a new leader has none.
func (p *planner) smoothLoads(s *Survey, now time.Time) map[uint64]float64 {
	weight := min(1, loadSmoothing*now.Sub(p.lastPlan).Seconds())
	p.lastPlan = now
	loads := make(map[uint64]float64)
	for _, sh := range s.ranges {
		if p.memory[sh.Id] == nil {
			p.memory[sh.Id] = &rangeMemory{load: sh.report.GetLoad()}
		}
		memory := p.memory[sh.Id]
		if sh.report != nil && sh.report.Load != nil {
			memory.load += weight * (*sh.report.Load - memory.load)
		}
		loads[sh.Id] = memory.load
	}
	for id := range s.merged {
		delete(p.memory, id)
	}
	return loads
}

// mayDisturb reports whether a range is complete and healthy, so that it may be changed for balance.
func (r *round) mayDisturb(sh *shard) bool {
	return sh.Id != keys.CatalogID && r.isWhole(sh)
}

func (r *round) isWhole(sh *shard) bool {
	return len(sh.Members) == r.wanted(sh) &&
		!slices.ContainsFunc(sh.Members, func(m *clusterpb.Member) bool { return !m.Voter || !r.healthy(sh, m) })
}

func (r *round) isStable(n *node) bool { return r.now.Sub(r.liveness.since[n.Id]) >= minUptime }
