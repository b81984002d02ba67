package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"trestle/proto/tablepb"
)

// Versions yields the changes to one entity that its table's history holds, oldest first and without cursors.
// The first one's Old is what the entity was before them. An error is the last thing that it yields.
func (t *Table) Versions(ctx context.Context, partitionKey, rowKey string) iter.Seq2[Change, error] {
	return follow("", func(token string) ([]Change, string, error) {
		if err := cmp.Or(checkText("table name", t.name), checkText("key", partitionKey, rowKey)); err != nil {
			return nil, "", err
		}
		request := &tablepb.ListVersionsRequest{Table: t.name, PartitionKey: partitionKey, RowKey: rowKey, PageToken: token}
		var reply changeReply
		if err := t.client.read(ctx, tablepb.TableService_ListVersions_FullMethodName, request, &reply); err != nil {
			return nil, "", explainOldNode(err)
		}
		page, err := reply.page()
		return page.Changes, page.Cursor, err
	})
}

// RestoreOptions are the optional parts of [Table.Restore].
type RestoreOptions struct {
	// Filter is an OData filter that chooses the entities, or is empty for all.
	Filter string
	// Progress, if set, is told every few seconds how many entities have been restored in all.
	Progress func(restored int)
}

// Restore has the servers make a new table with the entities that this one had at a time, and returns how many
// those are. They keep their ETags, and the table its indexes and its length of history, but not its expiry.
// The new table can't be used until it is whole. If a restore is cut short, call it again with the same
// arguments, or delete that table. It needs the role owner.
func (t *Table) Restore(ctx context.Context, at time.Time, newTable string, o RestoreOptions) (restored int, err error) {
	if err := cmp.Or(checkText("table name", t.name, newTable), checkText("filter", o.Filter)); err != nil {
		return 0, err
	}
	for token := ""; ; {
		request := &tablepb.RestoreTableRequest{Table: t.name, AsOf: timestampOf(at), NewTable: newTable, Filter: o.Filter, PageToken: token}
		var reply tablepb.RestoreTableResponse
		// Like a read, a part is safe to repeat.
		if err := t.client.read(ctx, tablepb.TableService_RestoreTable_FullMethodName, request, &reply); err != nil {
			return restored, explainOldNode(err)
		}
		if restored += int(reply.Restored); o.Progress != nil {
			o.Progress(restored)
		}
		if token = reply.NextPageToken; token == "" {
			return restored, nil
		}
	}
}

// timestampOf returns nil for the zero time.
func timestampOf(at time.Time) *timestamppb.Timestamp {
	if at.IsZero() {
		return nil
	}
	return timestamppb.New(at)
}

var errOldNode = fmt.Errorf("trestle: %w: the node is of a release that lacks this; upgrade it", errors.ErrUnsupported)

// checkHistorical refuses the answer of a node that ignored the time, and read the present.
func checkHistorical(at time.Time, historical bool) error {
	if at.IsZero() || historical {
		return nil
	}
	return errOldNode
}

// explainOldNode replaces the error of a node that lacks a method.
func explainOldNode(err error) error {
	if status.Code(err) == codes.Unimplemented {
		return errOldNode
	}
	return err
}
