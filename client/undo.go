package client

import (
	"cmp"
	"context"
	"iter"
	"time"

	"trestle/proto/tablepb"
)

// DeletedTable is a table that has lost its name, and that the servers keep for [Client.UndeleteTable].
type DeletedTable struct {
	Name string
	// ID tells it from others that had the name.
	ID        uint64
	Cause     DeletionCause
	DeletedAt time.Time
	// KeptUntil is when it will be purged, unless a disk runs low before.
	KeptUntil time.Time
}

// DeletionCause says how a table lost its name.
type DeletionCause string

// The causes.
const (
	CauseDelete        DeletionCause = "delete"
	CauseTruncate      DeletionCause = "truncate"
	CauseAccountDelete DeletionCause = "account delete"
)

var deletionCauses = map[tablepb.DeletedTable_Cause]DeletionCause{
	tablepb.DeletedTable_CAUSE_DELETE: CauseDelete, tablepb.DeletedTable_CAUSE_TRUNCATE: CauseTruncate, tablepb.DeletedTable_CAUSE_ACCOUNT_DELETE: CauseAccountDelete,
}

func decodeDeleted(t *tablepb.DeletedTable) DeletedTable {
	if t == nil {
		return DeletedTable{}
	}
	return DeletedTable{Name: t.Table, ID: t.Id, Cause: deletionCauses[t.Cause], DeletedAt: t.DeletedAt.AsTime(), KeptUntil: t.KeptUntil.AsTime()}
}

// DeleteOptions change a deletion or a truncation.
type DeleteOptions struct {
	// Purge has the servers keep nothing, not even the table's history. It needs the role owner.
	Purge bool
}

// DeleteTableWith is [Client.DeleteTable] with options. It returns what is kept, whose ID is 0 if nothing is.
func (c *Client) DeleteTableWith(ctx context.Context, name string, o DeleteOptions) (DeletedTable, error) {
	if err := checkText("table name", name); err != nil {
		return DeletedTable{}, err
	}
	var reply tablepb.DeleteTableResponse
	err := c.write(ctx, tablepb.TableService_DeleteTable_FullMethodName, &tablepb.DeleteTableRequest{Table: name, Purge: o.Purge}, &reply)
	return decodeDeleted(reply.Kept), err
}

// TruncateWith is [Table.Truncate] with options. It returns what is kept, whose ID is 0 if nothing is.
func (t *Table) TruncateWith(ctx context.Context, o DeleteOptions) (DeletedTable, error) {
	if err := checkText("table name", t.name); err != nil {
		return DeletedTable{}, err
	}
	var reply tablepb.TruncateTableResponse
	err := t.client.write(ctx, tablepb.TableService_TruncateTable_FullMethodName, &tablepb.TruncateTableRequest{Table: t.name, Purge: o.Purge}, &reply)
	return decodeDeleted(reply.Kept), err
}

// ListDeletedTables yields the deleted tables that had a name, or with "" all of them, by name and then by time.
// An error is the last thing that it yields. It needs the role owner.
func (c *Client) ListDeletedTables(ctx context.Context, name string) iter.Seq2[DeletedTable, error] {
	return follow("", func(token string) (page []DeletedTable, next string, err error) {
		if err := checkText("table name", name); err != nil {
			return nil, "", err
		}
		var reply tablepb.ListDeletedTablesResponse
		err = c.read(ctx, tablepb.TableService_ListDeletedTables_FullMethodName, &tablepb.ListDeletedTablesRequest{Table: name, PageToken: token}, &reply)
		for _, table := range reply.Tables {
			page = append(page, decodeDeleted(table))
		}
		return page, reply.NextPageToken, err
	})
}

// UndeleteOptions choose a deleted table and its name. The zero value is the last to be deleted, under the name that it had.
type UndeleteOptions struct {
	ID uint64
	As string
}

// UndeleteTable brings a deleted table back with its entities, ETags, settings and access policies, and says which it was.
// It fails with [ErrTableNotFound] if none is kept, and with [ErrTableExists] if the name is in use. It needs the role owner.
func (c *Client) UndeleteTable(ctx context.Context, name string, o UndeleteOptions) (DeletedTable, error) {
	if err := cmp.Or(checkText("table name", name), checkText("table name", o.As)); err != nil {
		return DeletedTable{}, err
	}
	var reply tablepb.UndeleteTableResponse
	err := c.write(ctx, tablepb.TableService_UndeleteTable_FullMethodName, &tablepb.UndeleteTableRequest{Table: name, Id: o.ID, NewName: o.As}, &reply)
	return decodeDeleted(reply.Undeleted), err
}

// PurgeTable deletes for good the deleted table with a name and an id, or with 0 all that had the name, and returns how many
// that was. It never touches a table that has a name. It needs the role owner.
func (c *Client) PurgeTable(ctx context.Context, name string, id uint64) (int, error) {
	if err := checkText("table name", name); err != nil {
		return 0, err
	}
	var reply tablepb.PurgeTableResponse
	err := c.write(ctx, tablepb.TableService_PurgeTable_FullMethodName, &tablepb.PurgeTableRequest{Table: name, Id: id}, &reply)
	return int(reply.Tables), err
}

// RenameTable gives a table another name at one moment, or fails with [ErrTableExists]. It needs the role owner.
func (c *Client) RenameTable(ctx context.Context, name, newName string) error {
	if err := cmp.Or(checkText("table name", name), checkText("table name", newName)); err != nil {
		return err
	}
	return c.write(ctx, tablepb.TableService_RenameTable_FullMethodName, &tablepb.RenameTableRequest{Table: name, NewName: newName}, &tablepb.RenameTableResponse{})
}

// SetProtection has deleting and truncating the table fail with [ErrTableProtected], or ends that. It needs the role owner.
func (t *Table) SetProtection(ctx context.Context, protected bool) error {
	if err := checkText("table name", t.name); err != nil {
		return err
	}
	request := &tablepb.SetProtectionRequest{Table: t.name, Protected: protected}
	return t.client.write(ctx, tablepb.TableService_SetProtection_FullMethodName, request, &tablepb.SetProtectionResponse{})
}
