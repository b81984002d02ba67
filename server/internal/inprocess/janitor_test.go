package inprocess

import (
	"context"
	"sync"
	"testing"
	"time"

	"trestle/partition"
	"trestle/proto/clusterpb"
	"trestle/server/internal/janitor"
	"trestle/test/must"
)

func TestChangesThatADeadRouterBeganAreFinished(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 2, partition.Config{})
	must.OK(t, c.router.CreateTable(t.Context(), account, "doomed"))
	index := &clusterpb.AlterTable{Table: &clusterpb.TableName{Account: account, Name: tableName}, Change: &clusterpb.AlterTable_CreateIndex{CreateIndex: "N"}}
	for _, firstStep := range []*clusterpb.Command{
		{Kind: &clusterpb.Command_StartTableDeletion{StartTableDeletion: &clusterpb.TableName{Account: account, Name: "doomed"}}},
		{Kind: &clusterpb.Command_AlterTable{AlterTable: index}},
	} {
		must.OK(t, must.ErrorOf(c.router.ChangeCatalog(t.Context(), firstStep)))
	}

	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { janitor.Run(ctx, c.router, time.Millisecond, func() bool { return true }, c.logger()) })
	must.Await(t, "the name is free", func() bool { return c.router.Catalog().Table(account, "doomed") == nil })
	must.Await(t, "both ranges have the index", func() bool {
		indexes := must.Get(c.router.Indexes(ctx, c.router.Catalog().Table(account, tableName)))
		return indexes[0].RangesReady == 2
	})
}
