package cli

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"trestle/proto/clusterpb"
	"trestle/proto/wait"
	"trestle/server/internal/balance"
)

const (
	identical = "identical"
	different = "different"
	unchecked = "unchecked"

	// exitUnchecked is for every failure but a difference, so that a script can tell them apart.
	exitUnchecked = 2

	// Each replica reads all of its range, so a few at once are enough to keep the disks busy.
	rangesAtOnce = 2
	verifyTries  = 3
	// verifyPatience is how long to wait for an election, or for a node that went down during the run.
	verifyPatience = 10 * time.Second
)

type verifyView struct {
	Result string          `json:"result"`
	Ranges []*rangeVerdict `json:"ranges"`
}

type rangeVerdict struct {
	ID       uint64         `json:"id"`
	Result   string         `json:"result"`
	Index    uint64         `json:"index"`
	Problem  string         `json:"problem"`
	Replicas []checksumView `json:"replicas"`
	tries    int
}

type checksumView struct {
	Node     string `json:"node"`
	Address  string `json:"address"`
	Checksum string `json:"checksum"`
	Problem  string `json:"problem"`
	label    string
}

var errDifferent = errors.New("replicas differ")

func (o *clusterOptions) newVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check that the replicas of every range hold the same data",
		Long: `Have the replicas of every range, and of the catalog, hash all that they hold at the same point in their log.
The cluster goes on serving. The exit code is 0 if all are identical, 1 if any differ, and 2 if some could not be checked.`,
		Args: func(cmd *cobra.Command, args []string) error { return withVerifyCode(cobra.NoArgs(cmd, args)) },
		RunE: func(cmd *cobra.Command, args []string) error { return withVerifyCode(o.connected(o.verify)(cmd, args)) },
	}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return withVerifyCode(cmd.Root().FlagErrorFunc()(cmd, err)) })
	return cmd
}

func withVerifyCode(err error) error {
	if err == nil || errors.Is(err, errDifferent) {
		return err
	}
	return exitError{err, exitUnchecked}
}

func (o *clusterOptions) verify(cmd *cobra.Command, _ []string, admin *adminClient) error {
	v := &verifier{admin: admin, verdicts: make(map[uint64]*rangeVerdict)}
	err := v.run(cmd.Context())
	if len(v.verdicts) == 0 {
		return err
	}
	view := v.view(err == nil)
	if ids := view.with(unchecked); len(ids) > 0 {
		err = errors.Join(fmt.Errorf("could not check every replica of range %s", nameRanges(ids)), err)
	}
	if ids := view.with(different); len(ids) > 0 {
		err = errors.Join(fmt.Errorf("%w in range %s", errDifferent, nameRanges(ids)), err)
	}
	if o.json {
		return errors.Join(err, printJSON(cmd.OutOrStdout(), view))
	}
	return errors.Join(err, view.print(cmd.OutOrStdout()))
}

type verifier struct {
	admin    *adminClient
	verdicts map[uint64]*rangeVerdict
}

// run goes on until a status that was taken after the last check shows nothing more to do. A range that split
// before its check has a child in that status, or leaves a gap in it. It fails unless every key has a verdict.
func (v *verifier) run(ctx context.Context) error {
	var first *clusterpb.StatusResponse
	for deadline := time.Now(); ; wait.Pause(ctx, progressPoll) {
		resp, err := v.admin.status(ctx)
		if err != nil {
			if ctx.Err() != nil || time.Now().After(deadline) {
				return err
			}
			continue
		}
		if first == nil {
			first, deadline = resp, time.Now().Add(verifyPatience)
		}
		due, hopeful := v.plan(first, resp)
		switch whole := balance.KnowsEveryRange(resp); {
		case len(due) > 0:
			v.checkAll(ctx, resp, due)
			deadline = time.Now().Add(verifyPatience)
		case (hopeful || !whole) && time.Now().Before(deadline):
		case !whole:
			return errors.New("some ranges are unknown to the nodes that answer")
		default:
			return nil
		}
	}
}

// plan returns the ranges to check now, and whether waiting may make more of them worth checking.
// A difference is final. A range isn't read again for the sake of a node that is still down.
func (v *verifier) plan(first, now *clusterpb.StatusResponse) (due []*rangeVerdict, hopeful bool) {
	for _, r := range now.Ranges {
		verdict := v.verdicts[r.Range.Id]
		if verdict == nil {
			verdict = &rangeVerdict{ID: r.Range.Id, Result: unchecked, Problem: "it has no leader", Replicas: []checksumView{}}
			v.verdicts[verdict.ID] = verdict
		}
		if verdict.Result != unchecked || verdict.tries == verifyTries {
			continue
		}
		ready := len(verdict.Replicas) == 0
		for _, replica := range verdict.Replicas {
			if replica.Checksum == "" {
				ready = ready || findNode(now, replica.Node).GetUp() || r.Range.MemberOn(replica.Node) == nil
				hopeful = hopeful || findNode(first, replica.Node).GetUp()
			}
		}
		if ready && r.Leader != "" {
			due = append(due, verdict)
		}
		hopeful = hopeful || ready
	}
	return due, hopeful
}

func (v *verifier) checkAll(ctx context.Context, cluster *clusterpb.StatusResponse, due []*rangeVerdict) {
	var checks errgroup.Group
	checks.SetLimit(rangesAtOnce)
	for _, verdict := range due {
		checks.Go(func() error {
			verdict.tries++
			err := v.admin.call(ctx, func(client clusterpb.AdminServiceClient) error {
				resp, err := client.Verify(ctx, &clusterpb.VerifyRequest{RangeId: verdict.ID})
				if err == nil {
					verdict.judge(cluster, resp)
				}
				return err
			})
			if err != nil {
				verdict.Problem = err.Error()
			}
			return nil
		})
	}
	_ = checks.Wait() // Each failure is in its verdict.
}

func (r *rangeVerdict) judge(cluster *clusterpb.StatusResponse, resp *clusterpb.VerifyResponse) {
	r.Index, r.Problem, r.Replicas = resp.Index, "", r.Replicas[:0]
	sums, given := make(map[string]bool), 0
	for _, replica := range resp.Replicas {
		sum := hex.EncodeToString(replica.Checksum)
		node := cmp.Or(findNode(cluster, replica.Node).GetNode(), &clusterpb.Node{Id: replica.Node})
		r.Replicas = append(r.Replicas, checksumView{node.Id, node.Address, sum, replica.Problem, node.Label()})
		if sum != "" {
			sums[sum] = true
			given++
		}
	}
	if len(sums) > 1 {
		r.Result = different
	} else if given > 0 && given == len(r.Replicas) {
		r.Result = identical
	}
}

func (v *verifier) view(complete bool) *verifyView {
	view := &verifyView{Result: identical}
	for _, id := range slices.Sorted(maps.Keys(v.verdicts)) {
		view.Ranges = append(view.Ranges, v.verdicts[id])
	}
	if len(view.with(different)) > 0 {
		view.Result = different
	} else if len(view.with(unchecked)) > 0 || !complete {
		view.Result = unchecked
	}
	return view
}

func (v *verifyView) with(result string) (ids []uint64) {
	for _, r := range v.Ranges {
		if r.Result == result {
			ids = append(ids, r.ID)
		}
	}
	return ids
}

func (v *verifyView) print(out io.Writer) error {
	var text strings.Builder
	for _, r := range v.Ranges {
		switch {
		case r.Result == identical:
			continue
		case r.Result == different:
			fmt.Fprintf(&text, "Range %s differs at index %d:\n", nameRange(r.ID), r.Index)
		case r.Problem != "":
			fmt.Fprintf(&text, "Range %s was not checked: %s\n", nameRange(r.ID), shown(r.Problem))
		default:
			fmt.Fprintf(&text, "Range %s was not checked on every node:\n", nameRange(r.ID))
		}
		for _, replica := range r.Replicas {
			fmt.Fprintf(&text, "  node %s: %s\n", shown(replica.label), shown(replica.Checksum+replica.Problem))
		}
	}
	if v.Result == different {
		text.WriteString(adviceOnDifference)
	}
	if v.Result == identical {
		fmt.Fprintf(&text, "The replicas are identical, in the catalog and in %s.\n", count(len(v.Ranges)-1, "range"))
	}
	_, err := io.WriteString(out, text.String())
	return err
}
