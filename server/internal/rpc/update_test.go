package rpc_test

import (
	"strconv"
	"testing"
	"time"

	"google.golang.org/grpc/metadata"

	"trestle/client"
	"trestle/proto/tablepb"
	"trestle/test/must"
)

func TestAnIDThatIsUsedAgainGetsNoEntitiesOfTheOtherWrite(t *testing.T) {
	things, conn := start(t)
	ctx := metadata.NewOutgoingContext(t.Context(), signed(tablepb.TableService_Locate_FullMethodName, table, time.Now()))
	found, err := tablepb.NewTableServiceClient(conn).Locate(ctx, &tablepb.LocateRequest{Table: table})
	must.OK(t, err)
	routing := &tablepb.Routing{TableId: found.Route.TableId, RangeId: found.Route.RangeId, Index: found.Route.Index, WriteId: make([]byte, tablepb.WriteIDBytes)}
	write := func(returns tablepb.Operation_Returns, rowKeys ...string) string {
		request := &tablepb.WriteRequest{Table: table, Routing: routing}
		for _, rowKey := range rowKeys {
			request.Operations = append(request.Operations, &tablepb.Operation{Kind: tablepb.Operation_KIND_UPDATE, Entity: &tablepb.Entity{RowKey: rowKey}, Returns: returns})
		}
		return call(t.Context(), conn, signed(writeMethod, table, time.Now()), writeMethod, request)
	}
	for range 2 {
		must.Equal(t, write(tablepb.Operation_RETURNS_NEW, "a", "b"), "OK")
	}
	must.Equal(t, write(tablepb.Operation_RETURNS_NEW, "c"), "InvalidArgument InvalidInput")
	must.Equal(t, write(tablepb.Operation_RETURNS_UNSPECIFIED, "c", "d"), "InvalidArgument InvalidInput")
	must.Equal(t, keysFound(t, things, client.Query{}), "/a /b")
}

func TestTheFullestBatchOfUpdatesIsTaken(t *testing.T) {
	things, _ := start(t)
	batch := make([]client.Operation, client.MaxBatchOperations)
	for i := range batch {
		batch[i] = client.Patch("p", strconv.Itoa(i)).If("true").ReturnOld()
		for j := range client.MaxProperties {
			batch[i] = batch[i].Set("Set"+strconv.Itoa(j), time.Unix(1, 100)).Remove("Gone" + strconv.Itoa(j))
		}
	}
	must.OK(t, must.ErrorOf(things.Batch(t.Context(), batch...)))
}
