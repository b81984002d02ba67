package rpc_test

import (
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"
	"google.golang.org/grpc/metadata"

	"trestle/client"
	"trestle/proto/tablepb"
	"trestle/server/servertest"
	"trestle/test/must"
)

const (
	transactMethod        = tablepb.TableService_Transact_FullMethodName
	readTransactionMethod = tablepb.TableService_ReadTransaction_FullMethodName
)

func checksIn(tables ...string) *tablepb.TransactRequest {
	request := new(tablepb.TransactRequest)
	for i, table := range tables {
		check := &tablepb.Operation{Kind: tablepb.Operation_KIND_CHECK, Entity: &tablepb.Entity{RowKey: strconv.Itoa(i)}, IfAbsent: true}
		request.Items = append(request.Items, &tablepb.TransactRequest_Item{Table: table, Operation: check})
	}
	return request
}

func TestATransactionIsSignedForAllItsTables(t *testing.T) {
	_, conn := start(t)
	read := &tablepb.ReadTransactionRequest{Keys: []*tablepb.ReadTransactionRequest_Key{{Table: table}, {Table: "others"}, {Table: table, RowKey: "r"}}}
	for tables, want := range map[string]string{
		"others,things": "NotFound TableNotFound at 1", "things": unauthenticated, "others": unauthenticated, "": unauthenticated,
	} {
		must.Equal(t, call(t.Context(), conn, signed(transactMethod, tables, time.Now()), transactMethod, checksIn(table, "others", table)), want)
		must.Equal(t, call(t.Context(), conn, signed(readTransactionMethod, tables, time.Now()), readTransactionMethod, read), want)
	}
}

func TestMalformedOperationsOfATransaction(t *testing.T) {
	_, conn := start(t)
	for _, operation := range []*tablepb.Operation{
		nil,
		{Kind: tablepb.Operation_KIND_CHECK, IfAbsent: true},
		{Kind: tablepb.Operation_KIND_INSERT, Entity: new(tablepb.Entity), IfMatch: "*"},
		{Kind: tablepb.Operation_KIND_INSERT_OR_MERGE, Entity: new(tablepb.Entity), IfAbsent: true},
		{Kind: tablepb.Operation_KIND_CHECK, Entity: new(tablepb.Entity), IfAbsent: true, Remove: []string{"N"}},
	} {
		request := checksIn(table, table)
		request.Items[1].Operation = operation
		must.Equal(t, call(t.Context(), conn, signed(transactMethod, table, time.Now()), transactMethod, request), "InvalidArgument InvalidInput at 1")
	}
}

// A first try that was held up on its way may arrive after the second.
func TestAFirstTryThatArrivesLateChangesNothing(t *testing.T) {
	things, conn := start(t)
	for _, partitions := range []int{1, 30} {
		request := &tablepb.TransactRequest{Token: strconv.Itoa(partitions)}
		for i := range partitions {
			add := &tablepb.Operation{
				Kind: tablepb.Operation_KIND_UPDATE, Entity: &tablepb.Entity{PartitionKey: strconv.Itoa(i), RowKey: request.Token},
				Add: []*tablepb.Property{{Name: "N", Value: &tablepb.Property_Int32Value{Int32Value: 1}}},
			}
			request.Items = append(request.Items, &tablepb.TransactRequest_Item{Table: table, Operation: add})
		}
		for _, request.FirstTry = range []bool{false, true} {
			must.Equal(t, call(t.Context(), conn, signed(transactMethod, table, time.Now()), transactMethod, request), "OK")
		}
	}
	must.Equal(t, must.Get(things.Count(t.Context(), client.Query{Filter: "N eq 1"})), 31)
}

func TestAStreamCarriesTransactions(t *testing.T) {
	_, conn := start(t)
	stream := must.Get(tablepb.NewMultiplexServiceClient(conn).Multiplex(metadata.NewOutgoingContext(t.Context(), signed(multiplexMethod, "", time.Now()))))
	must.Equal(t, must.Get(stream.Recv()).Transactions, true)
	sent := &tablepb.Call{Id: 1, Method: transactMethod, Metadata: pairs(signed(transactMethod, table, time.Now())), Request: must.Get(checksIn(table).MarshalVT())}
	must.OK(t, stream.Send(&tablepb.MultiplexRequest{Calls: []*tablepb.Call{sent}}))
	if reply := must.Get(stream.Recv()).Replies[0]; reply.Failure != nil || len(reply.Response) == 0 {
		t.Errorf("the reply is %v", reply)
	}
}

func TestASASMustAllowEachOperationOfATransaction(t *testing.T) {
	s, ctx := servertest.Start(t, 2), t.Context()
	owner := connect(t, s.ConnectionString)
	must.OK(t, errors.Join(owner.CreateTable(ctx, table), owner.CreateTable(ctx, "others")))
	ranged := func(permissions string) string {
		return tableSAS(t, aztables.SASSignatureValues{Permissions: permissions, StartPartitionKey: "b", EndPartitionKey: "d"})
	}
	for token, allowed := range map[string]string{
		ranged("r"):              "check match read",
		ranged("aud"):            "set",
		ranged("raud"):           "check match read set add",
		accountSAS(t, "o", "r"):  "check match read peek spy",
		accountSAS(t, "o", "au"): "set outside elsewhere",
	} {
		c := holderOf(t, s, token)
		first := client.Check("b", "none").In(table).IfAbsent()
		if strings.HasPrefix(allowed, "set") {
			first = client.Patch("b", "").In(table)
		}
		transact := func(second client.Operation) error { return must.ErrorOf(c.Transact(ctx, first, second)) }
		read := func(table, partitionKey string) error {
			return must.ErrorOf(c.ReadTransaction(ctx, first.Key(), client.TableKey{Table: table, PartitionKey: partitionKey}))
		}
		for name, err := range map[string]error{
			"check":     transact(client.Check("c", "none").In(table).IfAbsent()),
			"match":     transact(client.Check("c", "none").In(table).IfMatch(client.AnyETag)),
			"set":       transact(client.Patch("c", "").In(table).Set("N", 1)),
			"add":       transact(client.Patch("c", "").In(table).Add("N", 1)),
			"outside":   transact(client.Patch("e", "").In(table)),
			"elsewhere": transact(client.Patch("c", "").In("others")),
			"read":      read(table, "d"),
			"peek":      read(table, "a"),
			"spy":       read("others", "c"),
		} {
			reached := err == nil || errors.Is(err, client.ErrEntityNotFound)
			if want := strings.Contains(allowed, name); reached != want || !want && !errors.Is(err, client.ErrForbidden) {
				t.Errorf("with a SAS for %q, %s gave %v", allowed, name, err)
			}
		}
	}
}

func TestATransactionGivesTheRouteOfItsGreatestKeyUntilThatIsKnown(t *testing.T) {
	_, conn := start(t)
	request := checksIn(table, table, table)
	request.Items[1].Operation.Entity.RowKey, request.Routing = "greatest", new(tablepb.Routing)
	ctx := metadata.NewOutgoingContext(t.Context(), signed(transactMethod, table, time.Now()))
	first := must.Get(tablepb.NewTableServiceClient(conn).Transact(ctx, request))
	must.Equal(t, []int{int(first.RoutedItem), int(first.Route.GetSlots())}, []int{1, 16})
	request.Routing = &tablepb.Routing{Node: first.Route.Node, TableId: first.Route.TableId, RangeId: first.Route.RangeId}
	must.Equal(t, must.Get(tablepb.NewTableServiceClient(conn).Transact(ctx, request)).Route == nil, true)
}
