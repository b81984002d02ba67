package partition

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/internal/catalog"
	"trestle/partition/internal/replica"
	"trestle/proto/clusterpb"
	"trestle/proto/wait"
)

// syncWait is how long a router's watch waits for a change before it is told that there is none.
const syncWait = 5 * time.Second

// catalogRange is the replica.Machine of the catalog. Its commands are small, and need no time.
type catalogRange struct {
	*catalog.Machine
	of    *replica.Replica
	pause *schemaPause
}

// schemaPause lets a standby find the schema the same on both sides of a moment, however often clients edit it.
// It is not replicated, and no result depends on it.
type schemaPause struct {
	until   atomic.Pointer[time.Time]
	changed wait.Signal
}

func (p *schemaPause) set(length time.Duration) {
	p.until.Store(new(time.Now().Add(length)))
	p.changed.Raise()
}

func (p *schemaPause) await(ctx context.Context) error {
	for {
		changed, until := p.changed.Next(), p.until.Load()
		if until == nil || time.Until(*until) <= 0 {
			return nil
		}
		select {
		case <-changed:
		case <-time.After(time.Until(*until)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func openCatalog(r *replica.Replica) (catalogRange, error) {
	machine, err := catalog.Open(r.Store.State, r.State())
	return catalogRange{machine, r, new(schemaPause)}, err
}

// Serve confirms its leadership last, so that "nothing has changed" is as true as any other answer.
func (c catalogRange) Serve(ctx context.Context, req *clusterpb.CallRequest, resp *clusterpb.CallResponse) error {
	if query := req.GetAudit(); query != nil {
		return c.readAudit(ctx, query, resp)
	}
	sync := req.GetSync()
	if sync == nil {
		return fmt.Errorf("the catalog does not serve %T", req.Kind)
	}
	if sync.PauseNanos != nil {
		c.pause.set(time.Duration(*sync.PauseNanos))
	}
	if revision, changed := c.Revision(); sync.Wait && revision == sync.Revision && c.of.Group.IsLeader() {
		select {
		case <-changed:
		case <-time.After(syncWait):
		case <-ctx.Done():
		case <-c.of.Ctx.Done():
		}
	}
	if err := c.of.Group.Read(ctx); err != nil {
		return err
	}
	resp.Kind = &clusterpb.CallResponse_Sync{Sync: c.Since(sync.Revision)}
	return nil
}

func (c catalogRange) readAudit(ctx context.Context, query *clusterpb.AuditQuery, resp *clusterpb.CallResponse) error {
	if err := c.of.Group.Read(ctx); err != nil {
		return err
	}
	page, err := catalog.ReadAudit(c.of.Store.State, query)
	resp.Kind = &clusterpb.CallResponse_Audit{Audit: page}
	return err
}

func (c catalogRange) Propose(ctx context.Context, cmd *clusterpb.Command) (*clusterpb.Outcome, error) {
	if catalog.EditsSchema(cmd) {
		if err := c.pause.await(ctx); err != nil {
			return nil, err
		}
	}
	return c.of.Commit(ctx, cmd)
}

func (catalogRange) Reserve(int)                    {}
func (catalogRange) Committing(*pebble.Batch) error { return nil }
func (catalogRange) Committed()                     {}

func (catalogRange) Unblock(*pebble.Batch, *clusterpb.RangeState, []byte) (bool, error) {
	return false, nil
}
