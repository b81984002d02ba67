package router

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
	"trestle/router/audit"
)

// The bounds of the time for which a table keeps its history.
const (
	MinHistory = time.Second
	MaxHistory = 35 * 24 * time.Hour
)

// errNotKept means that a range lacks the past that a scan asked for.
var errNotKept = errors.New("the past is not kept")

// SetHistory has a table keep its old versions for so long or, with 0, deletes them. It returns once every range obeys.
func (r *Router) SetHistory(ctx context.Context, account, table string, length time.Duration) error {
	if length != 0 && (length < MinHistory || length > MaxHistory) {
		return errcode.New(errcode.OutOfRangeInput, "A table's history must be from 1 second to 35 days (840h), not %v.", length)
	}
	return r.alterTable(ctx, account, table, &clusterpb.AlterTable{Change: &clusterpb.AlterTable_SetHistory{SetHistory: int64(length / entity.Tick)}})
}

// credential returns whom a table's history is to name for a request's changes. It goes by the cached version,
// so that no write waits: a cluster of version 3 has no history.
func (r *Router) credential(ctx context.Context) string {
	if r.catalog.Version() < clusterpb.FourthVersion {
		return ""
	}
	actor, _ := audit.ActorOf(ctx)
	return actor.Credential
}

// History says how far a table's past reaches.
type History struct {
	// Earliest is the first time that can be read, or 0 if the table has no history.
	Earliest entity.Ticks
	// Latest is after every change that was acknowledged before the call.
	Latest entity.Ticks
	// Bytes is about the size of the old versions.
	Bytes int64
	// closed is a time up to which every range can be read with no entry in its log.
	closed entity.Ticks
}

// History asks each of a table's ranges about its past.
func (r *Router) History(ctx context.Context, account, table string) (h History, err error) {
	err = r.inTable(ctx, account, table, func(ctx context.Context, t *clusterpb.Table) (bool, error) {
		h, err = r.history(ctx, t, &clusterpb.HistoryRequest{Measure: true})
		return errors.Is(err, errDropped), err
	})
	return h, err
}

// history goes back through a table's truncations, for as far as the history is unbroken. It may fail with errDropped.
func (r *Router) history(ctx context.Context, t *clusterpb.Table, req *clusterpb.HistoryRequest) (History, error) {
	if !req.Measure && r.catalog.Site().IsStandby() {
		return History{}, errcode.New(errcode.HistoryNotEnabled, "A standby keeps no history and has no change feed. Read those of table %q from the primary.", t.Name)
	}
	h, err := r.historyOf(ctx, t.Layout, req)
	for _, earlier := range slices.Backward(t.Predecessors) {
		if err != nil || h.Earliest == 0 || h.Earliest > entity.Ticks(earlier.EndedAt) && (req.Pin == 0 || req.Pin > earlier.EndedAt) {
			break
		}
		before, failure := r.historyOf(ctx, unfenced(earlier), req)
		if failure != nil && !errors.Is(failure, errDropped) {
			return h, failure
		}
		if failure != nil || before.Earliest == 0 {
			break
		}
		if h.Bytes += before.Bytes; h.Earliest <= entity.Ticks(earlier.EndedAt) {
			h.Earliest = min(h.Earliest, before.Earliest)
		}
	}
	return h, err
}

func (r *Router) historyOf(ctx context.Context, layout *clusterpb.TableLayout, req *clusterpb.HistoryRequest) (h History, err error) {
	// A range of version 3 would not know the request, and has no history.
	if err := r.checkVersion(ctx, clusterpb.FourthVersion); errcode.Is(err, errcode.InvalidInput) {
		return h, nil
	}
	ask := &clusterpb.HistoryRequest{Table: layout, Pin: req.Pin, Measure: req.Measure}
	dropped, everywhere := false, true
	h.closed = entity.Never
	err = r.ranges.AskAcross(ctx, keys.TableOf(layout).AllKeys(), func() *clusterpb.CallRequest {
		return &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_History{History: ask}}
	}, func(resp *clusterpb.CallResponse) {
		of := resp.GetHistory()
		dropped, everywhere = dropped || isDropped(resp), everywhere && of.GetEarliest() != 0
		h.Earliest, h.Latest = max(h.Earliest, entity.Ticks(of.GetEarliest())), max(h.Latest, entity.Ticks(of.GetLatest()))
		h.Bytes, h.closed = h.Bytes+of.GetBytes(), min(h.closed, entity.Ticks(of.GetClosed()))
	})
	if !everywhere {
		h.Earliest = 0
	}
	if dropped {
		err = errDropped
	}
	return h, err
}

// unfenced returns the layout by which a predecessor's history is read. It has no name, so the table's own fence stands for its.
func unfenced(p *clusterpb.Predecessor) *clusterpb.TableLayout {
	layout := proto.CloneOf(p.Layout)
	layout.Epoch = math.MaxUint64
	return layout
}

// predecessorAt returns the predecessor that a table was until a moment or later, or nil if that is the table itself.
func predecessorAt(t *clusterpb.Table, at keys.Moment) *clusterpb.Predecessor {
	if i := slices.IndexFunc(t.Predecessors, func(p *clusterpb.Predecessor) bool { return at <= keys.WriteAt(p.EndedAt) }); i >= 0 {
		return t.Predecessors[i]
	}
	return nil
}

// refusePast returns why a table can't be read at a time.
func refusePast(t *clusterpb.Table, h History, at entity.Ticks) error {
	if h.Earliest == 0 {
		return errcode.NoHistory(t.Name)
	}
	return errcode.New(errcode.MomentNotKept, "The history of table %q does not reach back to %v. The earliest moment that it keeps is %v.", t.Name, at, h.Earliest)
}

// checkPast refuses a time that the ranges would have to wait long for, or that is before any history.
func checkPast(t *clusterpb.Table, h History, at entity.Ticks, pinned bool) error {
	const maxSkew = 5 * time.Second
	switch {
	case h.Earliest == 0 || at < h.Earliest && !pinned || at <= 0:
		return refusePast(t, h, at)
	case at > h.Latest+entity.Ticks(maxSkew/entity.Tick):
		return errcode.New(errcode.OutOfRangeInput, "The time %v has not come yet: it is now %v.", at, h.Latest)
	default:
		return nil
	}
}

// inPast runs a scan of the layout that has a table's past at a time. That is pinned if it goes on from an earlier page.
func (r *Router) inPast(ctx context.Context, t *clusterpb.Table, at entity.Ticks, pinned bool, run func(*clusterpb.TableLayout) error) error {
	// A first page pins nothing, or a request that is refused would. Sweeps lag enough for the second to be in time.
	req := new(clusterpb.HistoryRequest)
	if pinned {
		req.Pin = int64(at)
	}
	h, err := r.history(ctx, t, req)
	if err = cmp.Or(err, checkPast(t, h, at, pinned)); err != nil {
		return err
	}
	if earlier := predecessorAt(t, keys.WriteAt(at)+1); earlier != nil {
		return r.explainPast(ctx, t, at, true, run(unfenced(earlier)))
	}
	return r.explainPast(ctx, t, at, false, run(t.Layout))
}

// explainPast gives a scan's error the earliest moment, if its ranges lacked the past. A predecessor that is dropped has been purged.
func (r *Router) explainPast(ctx context.Context, t *clusterpb.Table, at entity.Ticks, ofPredecessor bool, err error) error {
	if !errors.Is(err, errNotKept) && (!ofPredecessor || !errors.Is(err, errDropped)) {
		return err
	}
	h, err := r.history(ctx, t, new(clusterpb.HistoryRequest))
	return cmp.Or(err, refusePast(t, h, at))
}

// GetAsOf is Get for a table with history, as it was at a time.
func (r *Router) GetAsOf(ctx context.Context, account, table, partitionKey, rowKey string, selected []string, at entity.Ticks) (entity.Entity, error) {
	if err := entity.CheckKeys(partitionKey, rowKey); err != nil {
		return entity.Entity{}, err
	}
	page, err := r.Query(ctx, account, table, Query{Select: selected, PageSize: 1, Within: new(spanOfEntity(partitionKey, rowKey)), AsOf: &at})
	if len(page.Entities) == 0 {
		return entity.Entity{}, cmp.Or[error](err, errcode.NoEntity())
	}
	return page.Entities[0], nil
}

func spanOfEntity(partitionKey, rowKey string) keys.Span {
	position := keys.Position(partitionKey, rowKey)
	return keys.Span{Start: position, End: keys.After(position)}
}
