package rpc_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"trestle/client"
	"trestle/proto/tablepb"
	"trestle/server/internal/monitor"
	"trestle/server/internal/rpc"
	"trestle/server/servertest"
	"trestle/test/must"
)

const (
	table       = "things"
	writeMethod = tablepb.TableService_Write_FullMethodName
	queryMethod = tablepb.TableService_Query_FullMethodName
)

func connect(t *testing.T, connectionString string, options ...client.Option) *client.Client {
	t.Helper()
	c, err := client.New(connectionString, options...)
	must.OK(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func dial(t *testing.T, address string) *grpc.ClientConn {
	t.Helper()
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	must.OK(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// start returns a node that has one table, through the SDK and through a bare connection.
func start(t *testing.T) (*client.Table, *grpc.ClientConn) {
	t.Helper()
	s := servertest.Start(t, 2)
	c := connect(t, s.ConnectionString)
	must.OK(t, c.CreateTable(t.Context(), table))
	return c.Table(table), dial(t, s.GRPC)
}

var devKey, _ = base64.StdEncoding.DecodeString(tablepb.DevKey)

func signed(method, table string, at time.Time) metadata.MD {
	date := at.Format(time.RFC3339)
	signature := tablepb.Sign(devKey, tablepb.StringToSign(tablepb.DevAccount, method, table, date))
	return metadata.Pairs(tablepb.AccountHeader, tablepb.DevAccount, tablepb.DateHeader, date, tablepb.SignatureHeader, signature)
}

// call returns "OK", or a failure's status with the code and operation from its detail.
func call(ctx context.Context, conn *grpc.ClientConn, md metadata.MD, method string, request proto.Message) string {
	return describeStatus(conn.Invoke(metadata.NewOutgoingContext(ctx, md), method, request, &emptypb.Empty{}))
}

func describeStatus(err error) string {
	s := status.Convert(err)
	result := s.Code().String()
	for _, detail := range s.Details() {
		failure := detail.(*tablepb.Error)
		if result += " " + failure.Code; failure.Operation != nil {
			result += fmt.Sprint(" at ", *failure.Operation)
		}
	}
	return result
}

const unauthenticated = "Unauthenticated AuthenticationFailed"

func TestEveryMethodNeedsCredentials(t *testing.T) {
	_, conn := start(t)
	methods := tablepb.File_tablepb_table_proto.Services().ByName("TableService").Methods()
	for i := range methods.Len() {
		full := "/" + tablepb.TableService_ServiceDesc.ServiceName + "/" + string(methods.Get(i).Name())
		if got := call(t.Context(), conn, metadata.Pairs(tablepb.AccountHeader, tablepb.DevAccount), full, &emptypb.Empty{}); got != unauthenticated {
			t.Errorf("%s: %s", full, got)
		}
	}
}

func TestASignatureCoversTheAccountMethodTableAndTime(t *testing.T) {
	_, conn := start(t)
	now := time.Now()
	with := func(name string, values ...string) metadata.MD {
		md := signed(queryMethod, table, now)
		md[name] = values
		return md
	}
	for name, test := range map[string]struct {
		md   metadata.MD
		want string
	}{
		"now":             {signed(queryMethod, table, now), "OK"},
		"14 minutes old":  {signed(queryMethod, table, now.Add(-14*time.Minute).In(time.FixedZone("", 3600))), "OK"},
		"16 minutes old":  {signed(queryMethod, table, now.Add(-16*time.Minute)), unauthenticated},
		"16 minutes on":   {signed(queryMethod, table, now.Add(16*time.Minute)), unauthenticated},
		"another method":  {signed(writeMethod, table, now), unauthenticated},
		"another table":   {signed(queryMethod, "others", now), unauthenticated},
		"another date":    {with(tablepb.DateHeader, now.Add(time.Minute).Format(time.RFC3339)), unauthenticated},
		"no time":         {with(tablepb.DateHeader, "today"), unauthenticated},
		"another account": {with(tablepb.AccountHeader, "other"), unauthenticated},
		"two accounts":    {with(tablepb.AccountHeader, tablepb.DevAccount, "other"), unauthenticated},
		"empty signature": {with(tablepb.SignatureHeader, ""), unauthenticated},
		"a SAS as well":   {with(tablepb.SASHeader, accountSAS(t, "o", "r")), unauthenticated},
	} {
		if got := call(t.Context(), conn, test.md, queryMethod, &tablepb.QueryRequest{Table: table}); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func insertOf(rowKey string, properties ...*tablepb.Property) *tablepb.Operation {
	return &tablepb.Operation{Kind: tablepb.Operation_KIND_INSERT, Entity: &tablepb.Entity{RowKey: rowKey, Properties: properties}}
}

func timeProperty(name string, seconds int64, nanos int32) *tablepb.Property {
	return &tablepb.Property{Name: name, Value: &tablepb.Property_DatetimeValue{DatetimeValue: &timestamppb.Timestamp{Seconds: seconds, Nanos: nanos}}}
}

func TestABadOperationIsNamedAndItsBatchLeavesNothing(t *testing.T) {
	things, conn := start(t)
	must.OK(t, must.ErrorOf(things.Insert(t.Context(), client.Entity{RowKey: "old"})))
	of := func(kind tablepb.Operation_Kind, rowKey, ifMatch string) *tablepb.Operation {
		return &tablepb.Operation{Kind: kind, Entity: &tablepb.Entity{RowKey: rowKey}, IfMatch: ifMatch}
	}
	const invalid, outOfRange = "InvalidArgument InvalidInput", "InvalidArgument OutOfRangeInput"
	for name, test := range map[string]struct {
		operation *tablepb.Operation
		want      string
	}{
		"no kind":          {of(0, "r", ""), invalid},
		"unknown kind":     {of(257, "r", ""), invalid},
		"no entity":        {&tablepb.Operation{Kind: tablepb.Operation_KIND_INSERT}, invalid},
		"no condition":     {of(tablepb.Operation_KIND_DELETE, "old", ""), invalid},
		"stray condition":  {of(tablepb.Operation_KIND_INSERT_OR_MERGE, "old", "*"), invalid},
		"no value":         {insertOf("r", &tablepb.Property{Name: "A"}), invalid},
		"short Guid":       {insertOf("r", &tablepb.Property{Name: "A", Value: &tablepb.Property_GuidValue{GuidValue: []byte{1}}}), invalid},
		"time that wraps":  {insertOf("r", timeProperty("A", 1<<57, 0)), outOfRange},
		"negative nanos":   {insertOf("r", timeProperty("A", 0, -1)), outOfRange},
		"existing entity":  {insertOf("old"), "AlreadyExists EntityAlreadyExists"},
		"missing entity":   {of(tablepb.Operation_KIND_MERGE, "r", "*"), "NotFound ResourceNotFound"},
		"malformed ETag":   {of(tablepb.Operation_KIND_MERGE, "old", `W/"x"`), "FailedPrecondition ConditionNotMet"},
		"out-of-date ETag": {of(tablepb.Operation_KIND_MERGE, "old", `W/"datetime'2020-01-01T00%3A00%3A00Z'"`), "FailedPrecondition UpdateConditionNotSatisfied"},
	} {
		request := &tablepb.WriteRequest{Table: table, Operations: []*tablepb.Operation{insertOf("new"), test.operation}}
		if got := call(t.Context(), conn, signed(writeMethod, table, time.Now()), writeMethod, request); got != test.want+" at 1" {
			t.Errorf("%s: got %s, want %s at 1", name, got, test.want)
		}
	}
	if got := keysFound(t, things, client.Query{}); got != "/old" {
		t.Errorf("the table holds %s", got)
	}
}

// raw returns a message that is encoded as the given bytes.
func raw(data []byte) proto.Message {
	message := &emptypb.Empty{}
	message.ProtoReflect().SetUnknown(data)
	return message
}

func field(number protowire.Number, data []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), data)
}

func TestMalformedRequestsAreRefused(t *testing.T) {
	_, conn := start(t)
	const invalid = "InvalidArgument InvalidInput"
	named := field(1, []byte(table))
	for name, test := range map[string]struct {
		method  string
		request proto.Message
		want    string
	}{
		"cut short":       {writeMethod, raw(named[:4]), invalid},
		"not UTF-8":       {queryMethod, raw(slices.Concat(named, field(2, []byte{0xff}))), invalid},
		"no operations":   {writeMethod, &tablepb.WriteRequest{Table: table}, invalid},
		"negative page":   {queryMethod, &tablepb.QueryRequest{Table: table, PageSize: -1}, invalid},
		"bad token":       {queryMethod, &tablepb.QueryRequest{Table: table, PageToken: "x"}, invalid},
		"many operations": {writeMethod, raw(slices.Concat(named, bytes.Repeat(field(2, nil), 1<<20))), invalid},
		"many properties": {writeMethod, raw(slices.Concat(named, field(2, field(2, bytes.Repeat(field(3, nil), 1<<20))))), invalid},
		"over 4 MiB":      {writeMethod, raw(field(1, make([]byte, 4<<20))), codes.ResourceExhausted.String()},
	} {
		if got := call(t.Context(), conn, signed(test.method, table, time.Now()), test.method, test.request); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestTheWriteWithTheMostFieldsIsAdmitted(t *testing.T) {
	_, conn := start(t)
	var properties []*tablepb.Property
	for i := range 252 {
		properties = append(properties, timeProperty(fmt.Sprint("P", i), 1, 100))
	}
	request := &tablepb.WriteRequest{Table: table}
	for i := range 100 {
		request.Operations = append(request.Operations, insertOf(fmt.Sprint(i), properties...))
	}
	if got := call(t.Context(), conn, signed(writeMethod, table, time.Now()), writeMethod, request); got != "OK" {
		t.Error(got)
	}
}

func TestTheLargestWritesAndPagesFit(t *testing.T) {
	things, _ := start(t)
	var large client.Entity
	for i := range 16 {
		large.Set(fmt.Sprintf("B%02d", i), make([]byte, 64<<10-20))
	}
	const batches, perBatch = 5, 4
	for batch := range batches {
		var operations []client.Operation
		for i := range perBatch {
			large.RowKey = fmt.Sprint(batch, i)
			operations = append(operations, client.Insert(large))
		}
		must.OK(t, must.ErrorOf(things.Batch(t.Context(), operations...)))
	}
	page, err := things.QueryPage(t.Context(), client.Query{Filter: "PartitionKey eq ''"})
	must.OK(t, err)
	rest := keysFound(t, things, client.Query{Token: page.Next})
	if count := len(page.Entities); count < 16 || count > 17 || count+strings.Count(rest, "/") != batches*perBatch {
		t.Errorf("of 20 entities of 1 MiB, the first page has %d and the rest are %s", count, rest)
	}
}

func TestPropertiesKeepTheirOrder(t *testing.T) {
	things, _ := start(t)
	want := []client.Property{{Name: "Z", Value: true}, {Name: "A", Value: "a"}, {Name: "M", Value: int32(1)}}
	must.OK(t, must.ErrorOf(things.Insert(t.Context(), client.Entity{Properties: want})))
	got, err := things.Get(t.Context(), "", "")
	if err != nil || !slices.Equal(got.Properties, want) {
		t.Errorf("got %v, %v; want %v", got.Properties, err, want)
	}
}

func TestAPanicFailsOnlyItsCall(t *testing.T) {
	var log bytes.Buffer
	// Without an authenticator, every call that has credentials panics.
	server := rpc.NewServer(nil, nil, rpc.Options{Recorder: monitor.NewRecorder(nil, slog.New(slog.NewTextHandler(&log, nil)), 0)})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must.OK(t, err)
	go func() { _ = server.Serve(listener) }()
	conn, md := dial(t, listener.Addr().String()), signed(queryMethod, table, time.Now())
	for range 2 {
		if got := call(t.Context(), conn, md, queryMethod, &tablepb.QueryRequest{Table: table}); got != "Internal InternalError" {
			t.Errorf("got %s", got)
		}
	}
	server.GracefulStop()
	if !strings.Contains(log.String(), "nil pointer") || strings.Contains(log.String(), md[tablepb.SignatureHeader][0]) {
		t.Errorf("the log should have the cause and not the signature:\n%s", &log)
	}
}

// keysFound returns the keys that a query finds, as "PARTITION/ROW PARTITION/ROW".
func keysFound(t *testing.T, table *client.Table, q client.Query) string {
	t.Helper()
	var found []string
	for e, err := range table.Query(t.Context(), q) {
		must.OK(t, err)
		found = append(found, e.PartitionKey+"/"+e.RowKey)
	}
	return strings.Join(found, " ")
}
