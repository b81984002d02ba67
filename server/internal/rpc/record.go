package rpc

import (
	"context"
	"errors"

	"github.com/google/uuid"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"trestle/proto/errcode"
	"trestle/proto/tablepb"
	"trestle/server/internal/monitor"
)

var operations = map[string]monitor.Operation{
	"CreateTable": monitor.CreateTable, "DeleteTable": monitor.DeleteTable, "ListTables": monitor.ListTables,
	"GetEntity": monitor.Get, "Write": monitor.Write, "Query": monitor.Query, "Count": monitor.Query,
	"GetEntities": monitor.GetMany, "Aggregate": monitor.Aggregate, "Transact": monitor.Transaction, "ReadTransaction": monitor.ReadTransaction,
	"DescribeTable": monitor.Settings, "CreateIndex": monitor.Settings, "DropIndex": monitor.Settings, "SetExpiry": monitor.Settings,
	"ListDeletedTables": monitor.ListTables, "UndeleteTable": monitor.CreateTable, "PurgeTable": monitor.DeleteTable,
	"RenameTable": monitor.Settings, "SetProtection": monitor.Settings, "SetHistory": monitor.Settings,
	"TruncateTable": monitor.BulkDelete, "DeletePartition": monitor.BulkDelete, "IdentifyNode": monitor.Other, "Locate": monitor.Other,
	"ListVersions": monitor.Changes, "ReadChanges": monitor.Changes, "StreamChanges": monitor.Changes, "RestoreTable": monitor.Restore,
	"ListAccessPolicies": monitor.Settings, "SetAccessPolicy": monitor.Settings, "DeleteAccessPolicy": monitor.Settings,
	"GetLogging": monitor.Settings, "SetLogging": monitor.Settings,
	"ListConsumers": monitor.Settings, "SaveConsumer": monitor.Settings, "DeleteConsumer": monitor.Settings,
}

// describe completes the record of a decoded request, which must be for the table that was authenticated.
func describe(seen *monitor.Request, request any) error {
	if seen.Table != tablepb.TableOf(request) {
		return errcode.New(errcode.InvalidInput, "The request names its table in a way that is not valid.")
	}
	if write, ok := request.(*tablepb.WriteRequest); ok && len(write.Operations) > 1 {
		seen.Operation = monitor.Batch
	} else if ok && len(write.Operations) == 1 && write.Operations[0].Kind == tablepb.Operation_KIND_UPDATE {
		seen.Operation = monitor.Update
	}
	return nil
}

// finishUnread counts a call whose request never arrived whole, and returns its status.
func (g *gate) finishUnread(seen *monitor.Request, err error) error {
	var refused bool
	if seen.Failure, refused = errors.AsType[*errcode.Error](err); refused {
		err = statusOf(seen.Failure, "")
	} else {
		seen.Failure = errcode.New(errcode.InvalidInput, "The request was too large, or was cut short.")
	}
	g.recorder.Count(seen)
	return err
}

// finish records a call, and returns its status. Only a call that failed, was slow or is to be logged gets an id.
func (g *gate) finish(ctx context.Context, seen *monitor.Request, err error) error {
	if err != nil {
		seen.Failure, seen.ID, seen.Abandoned = errcode.From(err), uuid.NewString(), errors.Is(ctx.Err(), context.Canceled)
		g.recorder.Record(seen)
		return statusOf(err, seen.ID)
	}
	if g.recorder.IsSlow(seen) || seen.IsLogged() {
		seen.ID = uuid.NewString()
		_ = grpc.SetTrailer(ctx, metadata.Pairs(tablepb.RequestIDTrailer, seen.ID)) // It fails only if the client has gone.
	}
	g.recorder.Record(seen)
	return nil
}
