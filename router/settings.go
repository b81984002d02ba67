package router

import (
	"context"
	"slices"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
)

// The bounds of a time to live.
const (
	MinLifetime = time.Second
	MaxLifetime = 100 * 365 * 24 * time.Hour
)

// CreateIndex returns once every write keeps the index up to date. Indexes says when it is ready for queries.
// A compound index has commas between its properties.
func (r *Router) CreateIndex(ctx context.Context, account, table, properties string) error {
	name, err := entity.ParseIndexName(properties)
	if err != nil {
		return err
	}
	return r.alterTable(ctx, account, table, &clusterpb.AlterTable{Change: &clusterpb.AlterTable_CreateIndex{CreateIndex: name}})
}

// DropIndex deletes an index.
func (r *Router) DropIndex(ctx context.Context, account, table, properties string) error {
	name, err := entity.ParseIndexName(properties)
	if err != nil {
		return err
	}
	return r.alterTable(ctx, account, table, &clusterpb.AlterTable{Change: &clusterpb.AlterTable_DropIndex{DropIndex: name}})
}

// SetExpiry has entities expire a lifetime after their last write, or at the time in a property, or with neither, never.
// It returns once every range obeys. Entities that have already expired stay gone.
func (r *Router) SetExpiry(ctx context.Context, account, table string, lifetime time.Duration, property string) error {
	switch {
	case lifetime != 0 && property != "":
		return errcode.New(errcode.InvalidInput, "Entities can expire by a time to live or by a property, but not by both.")
	case lifetime != 0 && (lifetime < MinLifetime || lifetime > MaxLifetime):
		return errcode.New(errcode.OutOfRangeInput, "A time to live must be from 1 second to 100 years, not %v.", lifetime)
	case property != "":
		if err := entity.CheckName(property); err != nil {
			return err
		}
	}
	expiry := &clusterpb.Expiry{Lifetime: int64(lifetime / entity.Tick), Property: property}
	return r.alterTable(ctx, account, table, &clusterpb.AlterTable{Change: &clusterpb.AlterTable_SetExpiry{SetExpiry: expiry}})
}

func (r *Router) alterTable(ctx context.Context, account, name string, change *clusterpb.AlterTable) error {
	if err := entity.CheckTableName(name); err != nil {
		return err
	}
	ctx, cancel := limit(ctx)
	defer cancel()
	change.Table = &clusterpb.TableName{Account: account, Name: name}
	outcome, err := r.changeTables(ctx, &clusterpb.Command{Kind: &clusterpb.Command_AlterTable{AlterTable: change}})
	if table := outcome.GetTable(); table != nil && r.propagate(ctx, table) != nil {
		return unfinished("change to", name)
	}
	return err
}

// propagate gives a table's settings to its ranges, since apply never reads the catalog. It is safe to repeat.
func (r *Router) propagate(ctx context.Context, table *clusterpb.Table) error {
	if table.PropagatedVersion >= table.Settings.GetVersion() {
		return nil
	}
	err := r.configureAcross(ctx, table)
	if err == nil {
		_, err = r.ChangeCatalog(ctx, &clusterpb.Command{Kind: &clusterpb.Command_FinishTableChange{FinishTableChange: table}})
	}
	return err
}

func (r *Router) configureAcross(ctx context.Context, table *clusterpb.Table) error {
	configure := &clusterpb.ConfigureTable{Table: table.Layout, Settings: table.Settings}
	return r.ranges.SendAcross(ctx, keys.TableOf(table.Layout).AllKeys(), func() *clusterpb.CallRequest {
		return commandRequest(&clusterpb.Command{Kind: &clusterpb.Command_ConfigureTable{ConfigureTable: configure}})
	}, nil)
}

// awaitLocks follows a fence or a drop. A transaction that had locked an entity by then must end before the table loses its name.
func (r *Router) awaitLocks(ctx context.Context, layout *clusterpb.TableLayout) error {
	if r.catalog.Version() < clusterpb.FourthVersion {
		return nil
	}
	return r.visitStates(ctx, layout, func(*clusterpb.TableState) {})
}

// visitStates asks each of a table's ranges what it knows of the table, once the locks that it has on the table are gone.
func (r *Router) visitStates(ctx context.Context, layout *clusterpb.TableLayout, visit func(*clusterpb.TableState)) error {
	return r.ranges.SendAcross(ctx, keys.TableOf(layout).AllKeys(), func() *clusterpb.CallRequest {
		return &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_TableState{TableState: layout.Id}}
	}, func(resp *clusterpb.CallResponse) { visit(resp.GetTableState()) })
}

func unfinished(change, table string) error {
	return errcode.New(errcode.OperationTimedOut, "The %s table %q has begun but did not end in time. It will go on by itself.", change, table)
}

// IndexStatus says how far an index has got. After a split, the new range builds its own.
type IndexStatus struct {
	Property string
	// The index is ready if all of the table's Ranges are.
	Ranges, RangesReady int
	// Entities is how many the unfinished builds have been through.
	Entities uint64
}

// Indexes asks each of a table's ranges about its indexes.
func (r *Router) Indexes(ctx context.Context, table *clusterpb.Table) ([]IndexStatus, error) {
	indexes := table.Settings.GetIndexes()
	if len(indexes) == 0 {
		return nil, nil
	}
	ctx, cancel := limit(ctx)
	defer cancel()
	statuses := make([]IndexStatus, len(indexes))
	err := r.visitStates(ctx, table.Layout, func(state *clusterpb.TableState) {
		for i, index := range indexes {
			status := &statuses[i]
			status.Property, status.Ranges = index.Property, status.Ranges+1
			if j := slices.IndexFunc(state.GetBuilds(), func(b *clusterpb.IndexBuild) bool { return b.Index == index.Id }); j >= 0 {
				status.Entities += state.Builds[j].Entities
			} else if state.GetSettings().GetVersion() >= index.Id {
				status.RangesReady++
			}
		}
	})
	return statuses, err
}
