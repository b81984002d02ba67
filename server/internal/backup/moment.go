package backup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"trestle/proto/clusterpb"
	"trestle/proto/wait"
)

const (
	// A hold is renewed often enough to outlast retryTime of failures.
	renewEvery     = 20 * time.Second
	releaseTimeout = 5 * time.Second
	momentTries    = 20
)

func (c *Cluster) hold(ctx context.Context, hold *clusterpb.HoldPast) (latest int64, err error) {
	resp, err := ask(ctx, c, clusterpb.BackupServiceClient.Hold, &clusterpb.HoldRequest{Hold: hold})
	return resp.GetLatest(), err
}

// chooseMoment has every range hold its past, and sets the hold's moment. It returns the catalog as it was then,
// given one from before. The catalog keeps no past, so it has to be the same on both sides of the moment.
func (c *Cluster) chooseMoment(ctx context.Context, hold *clusterpb.HoldPast, before *clusterpb.ReadCatalogResponse, withKeys bool) (*clusterpb.ReadCatalogResponse, error) {
	for range momentTries {
		at, err := c.hold(ctx, hold)
		if err != nil {
			return nil, err
		}
		after, err := c.readCatalog(ctx, withKeys)
		if err != nil {
			return nil, err
		}
		if !anyTruncated(before.Tables, after.Tables) {
			hold.At = at
			return before, nil
		}
		before = after
	}
	return nil, fmt.Errorf("a table was truncated during each of %d tries to choose the backup's moment", momentTries)
}

func anyTruncated(before, after []*clusterpb.Table) bool {
	ids := make(map[uint64]uint64)
	for _, table := range before {
		ids[table.Feed()] = table.Layout.Id
	}
	return slices.ContainsFunc(after, func(table *clusterpb.Table) bool {
		return cmp.Or(ids[table.Feed()], table.Layout.Id) != table.Layout.Id
	})
}

// whileHeld renews a hold until work has ended. If it can't, that ends the work.
func (c *Cluster) whileHeld(ctx context.Context, hold *clusterpb.HoldPast, work func(context.Context) error) error {
	both, ctx := errgroup.WithContext(ctx)
	renewing, done := context.WithCancel(ctx)
	both.Go(func() error {
		defer done()
		return work(ctx)
	})
	both.Go(func() error {
		for more := true; more; more = wait.Pause(renewing, renewEvery) {
			if _, err := c.hold(renewing, hold); err != nil && renewing.Err() == nil {
				return err
			}
		}
		return nil
	})
	return both.Wait()
}

// release only saves the ranges some work, since the hold would lapse.
func (c *Cluster) release(ctx context.Context, hold *clusterpb.HoldPast) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	_, _ = c.hold(ctx, &clusterpb.HoldPast{Id: hold.Id, Release: true})
}
