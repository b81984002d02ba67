package operator

import (
	"context"
	"encoding/hex"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"trestle/proto/clusterpb"
	"trestle/proto/keys"
	"trestle/proto/wait"
	"trestle/server/internal/balance"
)

// The results of verifying a range, or a cluster.
const (
	Identical = "identical"
	Different = "different"
	Unchecked = "unchecked"
)

const (
	// Each replica reads all of its range, so a few at once are enough to keep the disks busy.
	rangesAtOnce = 2
	verifyTries  = 3
	// verifyTimeout is how long to wait for an election, or for a node that went down during the run.
	verifyTimeout = 10 * time.Second
)

// Verification is what Verify found. Its JSON is the documented output of "trestle cluster verify".
type Verification struct {
	Result string     `json:"result"`
	Ranges []*Verdict `json:"ranges"`
}

// Verdict is the comparison of one range's replicas, at an index of its log.
type Verdict struct {
	ID       uint64     `json:"id"`
	Result   string     `json:"result"`
	Index    uint64     `json:"index"`
	Problem  string     `json:"problem"`
	Replicas []Checksum `json:"replicas"`
	// of is the range as it last was.
	of    *clusterpb.RangeDescriptor
	tries int
}

// Checksum is one replica's answer: either its checksum, or why it gave none.
type Checksum struct {
	Node     string `json:"node"`
	Address  string `json:"address"`
	Checksum string `json:"checksum"`
	Problem  string `json:"problem"`
	Label    string `json:"-"`
}

// Verify compares the replicas of every range, and of the catalog. With an error, it returns the verdicts so far.
func (c *Client) Verify(ctx context.Context) (*Verification, error) {
	v := &verifier{client: c, verdicts: make(map[uint64]*Verdict)}
	err := v.run(ctx)
	return v.view(err == nil), err
}

type verifier struct {
	client   *Client
	verdicts map[uint64]*Verdict
}

// run goes on until a status that was taken after the last check shows nothing more to do. A range that split
// before its check has a child in that status, or leaves a gap in it. It fails unless every key has a verdict.
func (v *verifier) run(ctx context.Context) error {
	var first *clusterpb.StatusResponse
	for deadline := time.Now(); ; wait.Pause(ctx, pollInterval) {
		resp, err := v.client.Status(ctx)
		if err != nil {
			if ctx.Err() != nil || time.Now().After(deadline) {
				return err
			}
			continue
		}
		if first == nil {
			first, deadline = resp, time.Now().Add(verifyTimeout)
		}
		v.forgetMerged(resp)
		due, hopeful := v.plan(first, resp)
		switch whole := balance.KnowsEveryRange(resp); {
		case len(due) > 0:
			v.checkAll(ctx, resp, due)
			deadline = time.Now().Add(verifyTimeout)
		case (hopeful || !whole) && time.Now().Before(deadline):
		case !whole:
			return errors.New("some ranges are unknown to the nodes that answer")
		default:
			return nil
		}
	}
}

// forgetMerged drops the verdicts of ranges that merged away unchecked. Those that now have their keys are checked afresh.
func (v *verifier) forgetMerged(now *clusterpb.StatusResponse) {
	for id, verdict := range v.verdicts {
		supersedes := func(r *clusterpb.RangeStatus) bool { return r.Range.Supersedes(verdict.of) }
		if verdict.Result != Unchecked || !slices.ContainsFunc(now.Ranges, supersedes) {
			continue
		}
		delete(v.verdicts, id)
		for _, r := range now.Ranges {
			if heir := v.verdicts[r.Range.Id]; heir != nil && heir.Result == Identical && keys.SpanOf(r.Range.Span).Overlaps(keys.SpanOf(verdict.of.Span)) {
				heir.Result, heir.Replicas, heir.tries = Unchecked, heir.Replicas[:0], 0
			}
		}
	}
}

// plan returns the ranges to check now, and whether waiting may make more of them worth checking.
// A difference is final. A range isn't read again for the sake of a node that is still down.
func (v *verifier) plan(first, now *clusterpb.StatusResponse) (due []*Verdict, hopeful bool) {
	for _, r := range now.Ranges {
		verdict := v.verdicts[r.Range.Id]
		if verdict == nil {
			verdict = &Verdict{ID: r.Range.Id, Result: Unchecked, Problem: "it has no leader", Replicas: []Checksum{}}
			v.verdicts[verdict.ID] = verdict
		}
		if verdict.of = r.Range; verdict.Result != Unchecked || verdict.tries == verifyTries {
			continue
		}
		ready := len(verdict.Replicas) == 0
		for _, replica := range verdict.Replicas {
			if replica.Checksum == "" {
				ready = ready || now.Node(replica.Node).GetUp() || r.Range.MemberOn(replica.Node) == nil
				hopeful = hopeful || first.Node(replica.Node).GetUp()
			}
		}
		if ready && r.Leader != "" {
			due = append(due, verdict)
		}
		hopeful = hopeful || ready
	}
	return due, hopeful
}

func (v *verifier) checkAll(ctx context.Context, cluster *clusterpb.StatusResponse, due []*Verdict) {
	var checks errgroup.Group
	checks.SetLimit(rangesAtOnce)
	for _, verdict := range due {
		checks.Go(func() error {
			verdict.tries++
			if resp, err := ask(ctx, v.client, clusterpb.AdminServiceClient.Verify, &clusterpb.VerifyRequest{RangeId: verdict.ID}); err != nil {
				verdict.Problem = err.Error()
			} else {
				verdict.judge(cluster, resp)
			}
			return nil
		})
	}
	_ = checks.Wait() // Each failure is in its verdict.
}

func (r *Verdict) judge(cluster *clusterpb.StatusResponse, resp *clusterpb.VerifyResponse) {
	r.Index, r.Problem, r.Replicas = resp.Index, "", r.Replicas[:0]
	sums, given := make(map[string]bool), 0
	for _, replica := range resp.Replicas {
		sum := hex.EncodeToString(replica.Checksum)
		r.Replicas = append(r.Replicas, Checksum{replica.Node, cluster.Node(replica.Node).GetNode().GetAddress(), sum, replica.Problem, cluster.Label(replica.Node)})
		if sum != "" {
			sums[sum] = true
			given++
		}
	}
	if len(sums) > 1 {
		r.Result = Different
	} else if given > 0 && given == len(r.Replicas) {
		r.Result = Identical
	}
}

func (v *verifier) view(complete bool) *Verification {
	view := &Verification{Result: Identical}
	for _, id := range slices.Sorted(maps.Keys(v.verdicts)) {
		view.Ranges = append(view.Ranges, v.verdicts[id])
	}
	if len(view.With(Different)) > 0 {
		view.Result = Different
	} else if len(view.With(Unchecked)) > 0 || !complete {
		view.Result = Unchecked
	}
	return view
}

// With returns the ids of the ranges that have a result.
func (v *Verification) With(result string) (ids []uint64) {
	for _, r := range v.Ranges {
		if r.Result == result {
			ids = append(ids, r.ID)
		}
	}
	return ids
}
