package monitoring

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"trestle/client"
	"trestle/proto/tablepb"
	"trestle/server"
	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/internal/ledger"
	"trestle/test/must"
)

type line map[string]any

// lines fails the test unless every line is JSON.
func lines(t *testing.T, log string) (all []line) {
	t.Helper()
	for text := range strings.Lines(log) {
		var l line
		if err := json.Unmarshal([]byte(text), &l); err != nil {
			t.Fatalf("%v in the line: %s", err, text)
		}
		all = append(all, l)
	}
	return all
}

// expectLine checks some fields of the line about a request.
func expectLine(t *testing.T, node *harness.Node, id string, want line) {
	t.Helper()
	if id == "" {
		t.Fatalf("the client saw no id for %v", want)
	}
	found, got := lines(t, node.WaitForLog(`.*"request":"` + regexp.QuoteMeta(id) + `".*\n`)[0])[0], line{}
	for name := range want {
		got[name] = found[name]
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the line %v (-want +got):\n%s", found, diff)
	}
}

func TestASlowQueryIsLoggedUnderTheClientsIDAndWithoutItsSecrets(t *testing.T) {
	t.Parallel()
	_, node := startNode(t, "--log-format", "json", "--slow-query", "1ns")
	filter := "PartitionKey eq 'private-partition' and " + fill(t, driver.REST(t, node.Endpoint), "Things")
	signed, err := driver.Azure(t, node.Endpoint).NewClient("Things").GetTableSASURL(aztables.SASPermissions{Read: true}, time.Time{}, time.Now().Add(time.Hour))
	must.OK(t, err)
	want := line{
		"level": "INFO", "msg": "slow query", "protocol": "rest", "operation": "query", "status": "ok", "account": node.Account, "table": "Things",
		"filter": "PartitionKey eq ? and Name eq ?", "rows_scanned": 10.0, "rows_returned": 1.0,
	}

	var response *http.Response
	_, token, _ := strings.Cut(signed, "?")
	table, err := aztables.NewClientWithNoCredential(node.REST()+"/Things?"+token, nil)
	must.OK(t, err)
	must.OK(t, must.ErrorOf(table.NewListEntitiesPager(&aztables.ListEntitiesOptions{Filter: &filter}).NextPage(policy.WithCaptureResponse(t.Context(), &response))))
	expectLine(t, node, response.Header.Get("X-Ms-Request-Id"), want)

	conn, err := grpc.NewClient(node.Address(server.GRPCPortOffset), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must.OK(t, err)
	defer conn.Close()
	var trailer metadata.MD
	ctx := metadata.AppendToOutgoingContext(t.Context(), tablepb.AccountHeader, node.Account, tablepb.SASHeader, token)
	must.OK(t, must.ErrorOf(tablepb.NewTableServiceClient(conn).Query(ctx, &tablepb.QueryRequest{Table: "Things", Filter: filter}, grpc.Trailer(&trailer))))
	want["protocol"] = "grpc"
	expectLine(t, node, strings.Join(trailer[tablepb.RequestIDTrailer], ""), want)

	for _, d := range driver.Both(t, node.Endpoint) {
		must.OK(t, must.ErrorOf(d.Get(t.Context(), "Things", "private-partition", "private-row-1")))
		_, _ = d.Write(t.Context(), "Things", insert("private/row"))
		_, _ = d.Query(t.Context(), "Things", client.Query{Filter: "Name eq private_unquoted"})
	}
	signature := response.Request.URL.Query().Get("sig")
	for _, secret := range []string{"private", "sig=", signature, node.Key, "SharedKey"} {
		if strings.Contains(node.Log(), secret) {
			t.Errorf("the log has %q", secret)
		}
	}
}

func TestARequestThatTheServerFailsIsLoggedUnderTheClientsID(t *testing.T) {
	t.Parallel()
	nodes := harness.StartCluster(t, harness.Options{Nodes: 2, ServeFlags: []string{"--log-format", "json"}, InitFlags: []string{"--replicas", "2"}}).Nodes
	d := driver.GRPC(t, nodes[0].Endpoint)
	fill(t, d, "things")
	nodes[1].Kill()
	want := line{"level": "WARN", "msg": "request not served", "operation": "get", "status": "busy", "table": "things"}

	var response *http.Response
	_, _ = driver.Azure(t, nodes[0].Endpoint, driver.TimeLimit(1)).NewClient("things").GetEntity(policy.WithCaptureResponse(t.Context(), &response), "p", "r", nil)
	expectLine(t, nodes[0], response.Header.Get("X-Ms-Request-Id"), want)

	var refusal *client.Error
	must.Eventually(t, "a refusal that comes before the client's deadline", func() (err error) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err = d.Get(ctx, "things", "p", "r"); errors.As(err, &refusal) {
			return nil
		}
		return errors.Join(errors.New("there was none"), err)
	})
	expectLine(t, nodes[0], refusal.RequestID, want)
	if !strings.Contains(refusal.Error(), refusal.RequestID) {
		t.Errorf("the error doesn't show its id: %v", refusal)
	}
	awaitAbove(t, "trestle_requests_total status=busy", 1, nodes[0])
}

func TestLoadAndARollingRestartAreQuiet(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.Options{ServeFlags: []string{"--log-format", "json", "--slow-query", "1m"}})
	book := ledger.New(t, driver.GRPC(t, cluster.Nodes[0].Endpoint), "ledger")
	for i, node := range cluster.Nodes {
		writer := book.StartWriter(driver.Both(t, cluster.Nodes[(i+1)%3].Endpoint)[i%2])
		writer.Await(10)
		node.Stop()
		node.StartAndWait()
		writer.Await(10)
		must.OK(t, writer.Stop())
	}
	events := regexp.MustCompile(`^(listening|not in a cluster yet.*|joined a cluster|ready|stopping.*|a node is (up|gone)|changed a range|audit)$`)
	for _, node := range cluster.Nodes {
		node.Kill()
		for _, run := range node.Runs {
			for _, l := range lines(t, run.Log()) {
				// That is a fair warning if the machine is so busy that a node is away for long.
				if strings.HasPrefix(l["msg"].(string), "cannot reach a node to join") {
					continue
				}
				if l["level"] != "INFO" || !events.MatchString(l["msg"].(string)) {
					t.Errorf("node %d logged %v", node.Index, l)
				}
			}
		}
	}
}

func TestProbesLeaveNoLineAndAWrongKeyOnlyItsRecord(t *testing.T) {
	t.Parallel()
	for _, flags := range [][]string{nil, writeCertificate(t, t.TempDir(), time.Now().Add(time.Hour))} {
		_, node := startNode(t, append(flags, "--log-format", "json", "--slow-query", "1ns")...)
		node.WaitForLog(`"msg":"ready"`)
		node.WaitForLog(`"init_cluster"`)
		before := node.Log()
		for offset := range server.AdminPortOffset + 1 {
			for _, text := range []string{"", "GET / HTTP/1.1\r\nHost: x\r\n\r\n", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + rand.Text(), "\x16\x03\x01\x00\x1a" + rand.Text()} {
				conn, err := net.Dial("tcp", node.Address(offset))
				must.OK(t, err)
				must.OK(t, conn.SetDeadline(time.Now().Add(must.Timeout)))
				// The node may hang up at any point. Reading waits until it has.
				_, _ = io.WriteString(conn, text)
				_ = conn.(*net.TCPConn).CloseWrite()
				_, _ = io.Copy(io.Discard, conn)
				must.OK(t, conn.Close())
			}
		}
		stranger := node.Endpoint
		stranger.Key = harness.NewKey()
		for _, d := range driver.Both(t, stranger) {
			if must.ErrorOf(d.Get(t.Context(), "things", "p", "r")) == nil {
				t.Errorf("%v was served", d)
			}
		}
		node.Stop()
		added := slices.DeleteFunc(lines(t, strings.TrimPrefix(node.Log(), before)), func(l line) bool {
			return l["action"] == "authenticate" && l["account"] == node.Account
		})
		if len(added) != 1 {
			t.Errorf("want only the line about stopping, got %v", added)
		}
	}
}
