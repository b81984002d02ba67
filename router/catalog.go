package router

import (
	"cmp"
	"context"
	"slices"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
	"trestle/proto/keys"
	"trestle/proto/tracing"
	"trestle/proto/wait"
	"trestle/router/audit"
	"trestle/router/internal/ranges"
)

// A router with no word from the catalog's leader for this long stops serving.
// That bounds how long a revoked key or policy goes on working.
const maxCatalogAge = 30 * time.Second

func (r *Router) watchCatalog() {
	for r.ctx.Err() == nil {
		if len(r.cluster.Nodes()) == 0 || r.syncOnce(true) != nil {
			wait.Pause(r.ctx, ranges.LongestPause)
		}
	}
}

// syncOnce brings the cache up to date with the catalog's leader.
func (r *Router) syncOnce(wait bool) error {
	ctx, cancel := context.WithTimeout(r.ctx, MaxTimeout/2)
	defer cancel()
	sentAt := time.Now()
	req := &clusterpb.SyncRequest{Revision: r.catalog.Revision(), Wait: wait}
	resp, err := r.ranges.Send(ctx, keys.CatalogID, &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_Sync{Sync: req}})
	if err != nil {
		return err
	}
	for _, change := range resp.GetSync().Changes {
		if descriptor := change.Record.GetRange(); descriptor != nil && change.Deleted {
			r.ranges.NoteMerged(descriptor.Id)
		} else if descriptor != nil {
			r.ranges.Learn(descriptor)
		}
	}
	r.catalog.Update(resp.GetSync())
	for {
		last := r.syncedAt.Load()
		if last != nil && last.After(sentAt) || r.syncedAt.CompareAndSwap(last, &sentAt) {
			return nil
		}
	}
}

// Sync returns once the cache holds every change that was made before the call.
func (r *Router) Sync(ctx context.Context) error {
	if len(r.cluster.Nodes()) == 0 {
		return errcode.New(errcode.ServerBusy, "This node is not part of a cluster yet. Make one with trestle init.")
	}
	defer tracing.Start(ctx, "wait for catalog").End()
	for r.syncs.Do(ctx) != nil {
		if !wait.Pause(ctx, ranges.FirstPause) || r.ctx.Err() != nil {
			return r.ranges.Explain(ctx, keys.CatalogID)
		}
	}
	return nil
}

// Ready reports whether the router has had recent word from the catalog, and so can serve.
func (r *Router) Ready() bool {
	syncedAt := r.syncedAt.Load()
	return syncedAt != nil && time.Since(*syncedAt) < maxCatalogAge
}

// WaitReady waits until the router is Ready.
func (r *Router) WaitReady(ctx context.Context) error {
	if r.Ready() {
		return nil
	}
	return r.Sync(ctx)
}

// cached looks something up in the cache. A miss is confirmed with the catalog, so that what was made
// through one node can be used through another at once.
func cached[T any](ctx context.Context, r *Router, lookup func() *T) (*T, error) {
	if found := lookup(); found != nil && r.Ready() {
		return found, nil
	}
	if roomOf(ctx) == nil {
		r.unadmitted.Add(1)
		defer r.unadmitted.Add(-1)
	}
	ctx, cancel := limit(ctx)
	defer cancel()
	if err := r.Sync(ctx); err != nil {
		return nil, err
	}
	return lookup(), nil
}

// ChangeCatalog carries out a catalog command, and audits it. With a failure it still returns the outcome.
func (r *Router) ChangeCatalog(ctx context.Context, cmd *clusterpb.Command) (*clusterpb.Outcome, error) {
	ctx, cancel := limit(ctx)
	defer cancel()
	return r.withAudit(ctx, cmd, nil, func() (*clusterpb.Outcome, error) { return r.sendToCatalog(ctx, cmd) })
}

func (r *Router) sendToCatalog(ctx context.Context, cmd *clusterpb.Command) (*clusterpb.Outcome, error) {
	resp, err := r.ranges.Send(ctx, keys.CatalogID, commandRequest(cmd))
	if err != nil {
		return nil, err
	}
	// This lets the client's next request see the change. If it fails, the change was still made.
	_ = r.Sync(ctx)
	err = errcode.FromOutcome(resp.GetOutcome())
	// The catalog says that of a table from the start of its deletion, but it is true only at the end.
	if name := changedTable(cmd); name != nil && errcode.Is(err, errcode.TableNotFound) {
		if table := r.catalog.Table(name.Account, name.Name); table.GetDeleting() {
			err = cmp.Or(r.awaitFinish(ctx, table), err)
		}
	}
	return resp.GetOutcome(), err
}

// changedTable returns the table that a client's command changes, other than by deleting it, or nil.
func changedTable(cmd *clusterpb.Command) *clusterpb.TableName {
	return cmp.Or(
		cmd.GetAlterTable().GetTable(), cmd.GetStartRename().GetTable(), cmd.GetStartTruncation().GetTable(), cmd.GetSetProtection().GetTable(),
		cmd.GetSetAccessPolicies().GetTable(), cmd.GetChangeAccessPolicy().GetTable(), cmd.GetSaveConsumer().GetTable())
}

// changeTables is ChangeCatalog for a command that an unfinished deletion or handover may obstruct. It finishes those first.
// Any events are recorded in place of the command's own.
func (r *Router) changeTables(ctx context.Context, cmd *clusterpb.Command, events ...audit.Event) (*clusterpb.Outcome, error) {
	ctx, cancel := limit(ctx)
	defer cancel()
	return r.withAudit(ctx, cmd, events, func() (*clusterpb.Outcome, error) { return r.sendUnobstructed(ctx, cmd) })
}

func (r *Router) sendUnobstructed(ctx context.Context, cmd *clusterpb.Command) (*clusterpb.Outcome, error) {
	for {
		outcome, err := r.sendToCatalog(ctx, cmd)
		if !errcode.Is(err, errcode.TableBeingDeleted) && !errcode.Is(err, errcode.ServerBusy) || outcome.GetTable() == nil {
			return outcome, err
		}
		if r.finishChange(ctx, outcome.Table) != nil {
			return nil, err
		}
	}
}

// hasFourthVersion reports whether the cluster had reached that version before the call.
func (r *Router) hasFourthVersion(ctx context.Context) (bool, error) {
	err := r.checkVersion(ctx, clusterpb.FourthVersion)
	if errcode.Is(err, errcode.InvalidInput) {
		return false, nil
	}
	return err == nil, err
}

// checkVersion refuses what some node may not know. A version only rises, so a copy that allows it is right.
func (r *Router) checkVersion(ctx context.Context, needed uint32) error {
	if needed <= r.catalog.Version() {
		return nil
	}
	if err := r.Sync(ctx); err != nil || needed <= r.catalog.Version() {
		return err
	}
	return errcode.New(errcode.InvalidInput,
		`This needs cluster version %d, and the cluster is at %d. Once every node has the new release, run "trestle cluster upgrade".`,
		needed, r.catalog.Version())
}

// Account returns an account, which the caller must not change.
func (r *Router) Account(ctx context.Context, name string) (*clusterpb.Account, error) {
	account, err := cached(ctx, r, func() *clusterpb.Account { return r.catalog.LiveAccount(name) })
	if account == nil && err == nil {
		return nil, errcode.NoAccount()
	}
	return account, err
}

// SetServiceProperties replaces those sections of an account's properties that are present.
func (r *Router) SetServiceProperties(ctx context.Context, account string, properties *clusterpb.ServiceProperties) error {
	_, err := r.ChangeCatalog(ctx, &clusterpb.Command{Kind: &clusterpb.Command_SetServiceProperties{
		SetServiceProperties: &clusterpb.SetServiceProperties{Account: account, Properties: properties},
	}})
	return err
}

// allKnow reports whether every node that may answer has a release that knows a cluster version.
func (r *Router) allKnow(version uint32) bool {
	return r.catalog.Version() >= version || !slices.ContainsFunc(r.catalog.Nodes(), func(node *clusterpb.Node) bool {
		return node.Version < version && !node.Dead
	})
}
