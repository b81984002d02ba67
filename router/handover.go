package router

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/router/audit"
)

// RenameTable gives a table another name, at one moment.
func (r *Router) RenameTable(ctx context.Context, account, name, newName string) error {
	for _, name := range []string{name, newName} {
		if err := entity.CheckTableName(name); err != nil {
			return err
		}
	}
	ctx, cancel := limit(ctx)
	defer cancel()
	rename := &clusterpb.StartRename{Table: &clusterpb.TableName{Account: account, Name: name}, NewName: newName}
	outcome, err := r.changeTables(ctx, &clusterpb.Command{Kind: &clusterpb.Command_StartRename{StartRename: rename}})
	// A change of case alone needs no handover.
	if err == nil && outcome.Table != nil && r.finishHandover(ctx, outcome.Table) != nil {
		return unfinished("renaming of", name)
	}
	return err
}

// TruncateTable deletes a table's entities at one moment, and keeps all else about it.
func (r *Router) TruncateTable(ctx context.Context, account, name string) error {
	_, err := r.TruncateTableWith(ctx, account, name, false)
	return err
}

// TruncateTableWith is TruncateTable that returns the deleted table with the old entities, if that is kept. With purge it is not.
func (r *Router) TruncateTableWith(ctx context.Context, account, name string, purge bool) (kept *clusterpb.Table, err error) {
	if err := entity.CheckTableName(name); err != nil {
		return nil, err
	}
	ctx, cancel := limit(ctx)
	defer cancel()
	if fences, err := r.hasFourthVersion(ctx); err != nil {
		return nil, err
	} else if !fences {
		event := audit.Event{Action: "truncate_table", Account: account, Table: name, Detail: audit.Purged}
		return nil, r.Audited(ctx, event, func() error { return r.clearTable(ctx, account, name) })
	}
	soft, err := r.softDelete(ctx, &clusterpb.TableName{Account: account, Name: name}, purge)
	if err != nil {
		return nil, err
	}
	soft.Credential = r.credential(ctx)
	outcome, err := r.changeTables(ctx, &clusterpb.Command{Kind: &clusterpb.Command_StartTruncation{StartTruncation: soft}})
	if err != nil {
		return nil, err
	}
	if r.finishHandover(ctx, outcome.Table) != nil {
		return nil, unfinished("truncation of", name)
	}
	old := proto.CloneOf(outcome.Table)
	if old.Deletion = old.Handover.Deletion; old.Deletion.KeptUntil != 0 {
		return old, nil
	}
	_ = r.FinishPurges(ctx, []*clusterpb.Table{old}) // The table is empty, and the janitor frees what this leaves.
	return nil, nil
}

// finishHandover fences a table, readies its successor if it has one, and only then has the name change hands. It is safe to repeat.
func (r *Router) finishHandover(ctx context.Context, table *clusterpb.Table) error {
	if err := r.configureAcross(ctx, table); err != nil {
		return err
	}
	finish := &clusterpb.FinishHandover{Table: &clusterpb.TableName{Account: table.Account, Name: table.Name}, Layout: table.Layout}
	if table.Handover.SuccessorId == 0 {
		if err := r.awaitLocks(ctx, table.Layout); err != nil {
			return err
		}
	} else {
		// Splits and merges keep the highest of these times, so all who finish one truncation find the same cut.
		err := r.visitStates(ctx, table.Layout, func(state *clusterpb.TableState) { finish.Cut = max(finish.Cut, state.GetFencedAt()+1) })
		if err == nil {
			err = r.configureAcross(ctx, table.Successor(finish.Cut))
		}
		if err != nil {
			return err
		}
	}
	_, err := r.ChangeCatalog(ctx, &clusterpb.Command{Kind: &clusterpb.Command_FinishHandover{FinishHandover: finish}})
	return err
}

// awaitFinish is for a request that meets a handover or a deletion. It can't count on the router that began that,
// so this one finishes it too, once for all of its requests.
func (r *Router) awaitFinish(ctx context.Context, table *clusterpb.Table) error {
	finished := r.changes.DoChan(fmt.Sprint(table.Layout.Id, table.Layout.Epoch), func() (any, error) { return nil, r.FinishChange(r.ctx, table) })
	select {
	case result := <-finished:
		if result.Err == nil {
			return nil
		}
	case <-ctx.Done():
	}
	return errcode.New(errcode.ServerBusy, "The table %q is being deleted, renamed or truncated, and the request was not carried out. Try again later.", table.Name)
}
