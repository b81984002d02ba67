package monitoring

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"go.opentelemetry.io/otel/propagation"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/durationpb"

	"trestle/client"
	"trestle/proto/tablepb"
	"trestle/server"
	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/must"
)

const callersSpan = "00f067aa0ba902b7"

// caller is an application's span. Its context has the trace for Azure's SDK and for Trestle's.
type caller struct {
	context.Context
	traceID, traceparent string
}

func newCaller(t *testing.T, flags string) caller {
	id := make([]byte, 16)
	_, _ = rand.Read(id)
	c := caller{traceID: hex.EncodeToString(id)}
	c.traceparent = "00-" + c.traceID + "-" + callersSpan + "-" + flags
	header := http.Header{"Traceparent": {c.traceparent}, "Tracestate": {"shop=7"}}
	c.Context = policy.WithHTTPHeader(propagation.TraceContext{}.Extract(t.Context(), propagation.HeaderCarrier(header)), header)
	return c
}

func TestATraceGoesFromTheClientThroughARouterToTheRanges(t *testing.T) {
	t.Parallel()
	spans := startCollector(t)
	cluster := harness.NewCluster(t, harness.Options{ServeFlags: []string{"--log-format", "json", "--slow-query", "1ns"}})
	data := []*harness.Node{cluster.AddNode(), cluster.AddNode()}
	// Nothing is sent until a node stops, and nothing is sampled unless its caller is.
	shared := []string{"OTEL_BSP_SCHEDULE_DELAY=3600000", "OTEL_TRACES_SAMPLER=parentbased_always_off"}
	for _, node := range data {
		node.Env = slices.Concat(spans.overGRPC, shared, []string{"OTEL_RESOURCE_ATTRIBUTES=service.name=data"})
		node.Start()
	}
	cluster.Shell().With("TRESTLE_ACCOUNT_KEY="+data[0].Key).Run("init", "--account", data[0].Account, "--replicas", "2", "--ranges", "2")
	front := cluster.AddNode()
	front.Dir, front.ServeFlags = "", append(front.ServeFlags, "--router-only")
	front.Env = slices.Concat(spans.overHTTP, shared, []string{"OTEL_SERVICE_NAME=router"})
	front.Start()
	cluster.WaitReady()
	rest, sdk := driver.REST(t, front.Endpoint), harness.Connect(t, front.ConnectionString()+"GrpcEndpoint="+front.GRPC(), client.WithPropagator(propagation.TraceContext{}))
	filter := fill(t, rest, "things")

	write, query, missing, transaction, unsampled, stranger := newCaller(t, "01"), newCaller(t, "01"), newCaller(t, "01"), newCaller(t, "01"), newCaller(t, "00"), newCaller(t, "01")
	must.OK(t, must.ErrorOf(rest.Write(write, "things", insert("private-row", client.Property{Name: "Name", Value: "private-value"}))))
	must.OK(t, must.ErrorOf(rest.Query(query, "things", client.Query{Filter: filter})))
	_, _ = sdk.Table("things").Get(missing, "private-partition", "private-absent")
	var operations []client.Operation
	for i := range 40 {
		operations = append(operations, client.Insert(driver.Row(fmt.Sprint("private-", i), "private-row")).In("things"))
	}
	must.OK(t, must.ErrorOf(sdk.Transact(transaction, operations...)))
	must.OK(t, must.ErrorOf(rest.Get(unsampled, "things", "private-partition", "private-row")))
	wrongKey := front.Endpoint
	wrongKey.Key = harness.NewKey()
	_, _ = driver.REST(t, wrongKey).Get(stranger, "things", "p", "r")
	_, _ = sdk.Table("private table").Get(newCaller(t, "01"), "p", "r")

	// Calls that overlap come to share a stream, and their frames between the nodes.
	gets := make([]caller, 48)
	for chunk := range slices.Chunk(gets, 8) {
		var getting sync.WaitGroup
		for i := range chunk {
			chunk[i] = newCaller(t, "01")
			getting.Go(func() { _, _ = sdk.Table("things").Get(chunk[i], "private-partition", "private-row") })
		}
		getting.Wait()
	}

	data[0].StopCleanly()
	data[1].StopCleanly()
	unserved := newCaller(t, "01")
	_, _ = driver.REST(t, front.Endpoint, driver.TimeLimit(1)).Get(unserved, "things", "private-partition", "private-row")
	front.StopCleanly()

	spans.want(t, write, "router: POST /{table}", "db.operation.name=write", "db.namespace="+front.Account, "db.collection.name=things", "http.response.status_code=201")
	commit := spans.want(t, write, "router: POST /{table} > router: range write > data: range write > data: raft commit")
	must.Equal(t, commit[0].TraceState, "shop=7")
	spans.want(t, query, "router: GET /{table}", "db.query.text=Name eq ?", "trestle.rows_scanned=11", "db.response.returned_rows=1")
	ranges := map[string]bool{}
	for _, s := range spans.want(t, query, "router: GET /{table} > router: range scan > data: range scan", "trestle.result=ok", "trestle.rows_scanned=11") {
		ranges[s.attributes["trestle.range.id"]] = true
	}
	must.Equal(t, len(ranges), 2)
	notFound := spans.want(t, missing, "router: TableService/GetEntity", "rpc.response.status_code=NOT_FOUND", "error.type=")
	must.Equal(t, notFound[0].Kind, tracepb.Span_SPAN_KIND_SERVER)
	const attempt = "router: TableService/Transact > router: transaction attempt"
	spans.want(t, transaction, attempt, "trestle.result=committed")
	spans.want(t, transaction, attempt+" > router: range prepare > data: range prepare > data: raft commit")
	spans.want(t, transaction, attempt+" > router: range transact > data: range transact > data: raft commit")
	for _, get := range gets {
		must.Equal(t, len(spans.want(t, get, "router: TableService/GetEntity")), 1)
		spans.want(t, get, "router: TableService/GetEntity > router: range get > data: range get > data: read index")
	}
	failed := spans.want(t, unserved, "router: GET /{table}({keys})", "error.type=ServerBusy", "http.response.status_code=503")
	must.Equal(t, failed[0].Status.Code, tracepb.Status_STATUS_CODE_ERROR)
	if tries := spans.want(t, unserved, "router: GET /{table}({keys}) > router: range get", "trestle.result=failed"); len(tries) < 2 {
		t.Errorf("a request that tried for a second shows %d tries", len(tries))
	}
	must.Equal(t, len(spans.inTrace(unsampled.traceID))+len(spans.inTrace(stranger.traceID)), 0)

	// Locks are resolved after the answer, and so are no part of the request.
	for _, s := range spans.where(func(s span) bool {
		return s.Name == "range resolve" || strings.Contains(s.String(), "private") || strings.Contains(s.String(), front.Key)
	}) {
		t.Errorf("this was sent: %v", s)
	}
	expectLine(t, front, spans.want(t, query, "router: GET /{table}")[0].attributes["trestle.request.id"], line{"msg": "slow query", "trace_id": query.traceID, "sampled": nil})
	expectLine(t, front, failed[0].attributes["trestle.request.id"], line{"msg": "request not served", "trace_id": unserved.traceID})
	must.Contain(t, front.Log(), `"trace_id":"`+unsampled.traceID+`","sampled":false`)

	var stored []byte
	must.OK(t, filepath.WalkDir(data[0].Dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			stored = append(stored, must.Get(os.ReadFile(path))...)
		}
		return err
	}))
	if !bytes.Contains(stored, []byte("private-value")) || bytes.Contains(stored, []byte(write.traceID)) || bytes.Contains(stored, must.Get(hex.DecodeString(write.traceID))) {
		t.Error("the node's files should have the entity, and not its trace")
	}
}

func TestDevTracesByItselfAndGivesAStreamsLaterPagesTracesOfTheirOwn(t *testing.T) {
	t.Parallel()
	spans := startCollector(t)
	dev := harness.Endpoint{Port: harness.Ports(t), Account: tablepb.DevAccount, Key: tablepb.DevKey}
	process := harness.Start(t, "trestle dev", harness.NewShell(t, spans.overHTTP...).Command("dev", "--in-memory", "--port", fmt.Sprint(dev.Port)))
	process.WaitForConnectionString()
	sdk := harness.Client(t, dev)
	must.OK(t, sdk.CreateTable(t.Context(), "things"))
	must.OK(t, sdk.Table("things").SetHistory(t.Context(), time.Hour))

	conn, err := grpc.NewClient(dev.Address(server.GRPCPortOffset), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must.OK(t, err)
	defer conn.Close()
	reader, date := newCaller(t, "01"), time.Now().UTC().Format(time.RFC3339)
	signature := tablepb.Sign(must.Get(base64.StdEncoding.DecodeString(dev.Key)), tablepb.StringToSign(dev.Account, tablepb.TableService_StreamChanges_FullMethodName, "things", date))
	stream, err := tablepb.NewTableServiceClient(conn).StreamChanges(metadata.AppendToOutgoingContext(t.Context(),
		tablepb.AccountHeader, dev.Account, tablepb.DateHeader, date, tablepb.SignatureHeader, signature, "traceparent", reader.traceparent,
	), &tablepb.ReadChangesRequest{Table: "things", Wait: durationpb.New(time.Second)})
	must.OK(t, err)
	must.OK(t, must.ErrorOf(stream.Recv()))
	driver.Store(t, driver.GRPC(t, dev), "things", driver.Row("p", "r"))
	must.OK(t, must.ErrorOf(stream.Recv()))
	process.StopCleanly()

	must.Equal(t, len(spans.want(t, reader, "trestle: TableService/StreamChanges")), 1)
	linked := spans.where(func(s span) bool {
		return len(s.Links) == 1 && hex.EncodeToString(s.Links[0].TraceId) == reader.traceID
	})
	commits := spans.where(func(s span) bool { return s.Name == "raft commit" })
	if len(linked) == 0 || len(commits) == 0 {
		t.Errorf("%d pages have a link to the reader's trace, and there are %d commits", len(linked), len(commits))
	}
	for _, root := range spans.where(func(s span) bool { return len(s.ParentSpanId) == 0 && s.attributes["db.operation.name"] == "" }) {
		t.Errorf("what is no client's request began a trace: %v", root)
	}
}
