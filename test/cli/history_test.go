package cli_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptrace"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"trestle/client"
	"trestle/test/harness"
	"trestle/test/must"
)

// stockWithAPast makes a table whose apples were 12, and after the time that it returns became 0 and were deleted.
func stockWithAPast(t *testing.T) (dataUser, *harness.Dev, string) {
	t.Helper()
	dev := harness.StartDev(t, "--in-memory")
	u, c, ctx := dataUser{dev.Shell(t), t, t.TempDir()}, harness.Client(t, dev.Endpoint), t.Context()
	must.OK(t, c.CreateTable(ctx, "Stock"))
	stock := c.Table("Stock")
	put := func(name string, count int32) time.Time {
		e := client.Entity{PartitionKey: "fruit", RowKey: name, Properties: []client.Property{{Name: "Count", Value: count}}}
		return must.Get(stock.InsertOrReplace(ctx, e)).Timestamp
	}
	put("apple", 12)
	put("fig", 3)
	must.OK(t, stock.SetHistory(ctx, time.Hour))
	then := put("pear", 5)
	put("apple", 0)
	must.OK(t, stock.Delete(ctx, "fruit", "apple", client.AnyETag))
	return u, dev, then.In(time.FixedZone("", 7200)).Format(time.RFC3339Nano)
}

func TestReadingAndRestoringThePast(t *testing.T) {
	t.Parallel()
	u, _, then := stockWithAPast(t)
	const apple = `{"PartitionKey":"fruit","RowKey":"apple","Timestamp":"NOW","Count":12}`
	u.prints(apple, "query", "Stock", "--as-of", then, "--top", "1", "-o", "jsonl")
	u.prints(apple, "export", "Stock", "-", "--format", "jsonl", "--as-of", then, "--filter", "Count gt 10")
	u.prints("3", "query", "Stock", "--as-of", then, "--count")
	u.prints("2", "query", "Stock", "--as-of", "now", "--count")
	must.Contain(t, u.Run("entity", "get", "Stock", "fruit", "apple", "--as-of", then), `"Count": 12`)
	u.Refuses("The earliest moment that it keeps is", "query", "Stock", "--as-of", "7d")
	u.Refuses("RFC 3339", "export", "Stock", "stock.csv", "--as-of", "")

	words := func(args ...string) string {
		return strings.Join(strings.Fields(anyTimestamp.ReplaceAllString(u.Run(args...), "NOW")), " ")
	}
	must.Equal(t, words("entity", "history", "Stock", "fruit", "apple"), "Changed at Changed by Kind of change Count NOW - earlier 12 NOW key/1 update 0 NOW key/1 delete -")
	must.Equal(t, words("entity", "history", "Stock", "fruit", "fig"), "Changed at Changed by Kind of change Count NOW - earlier 3")
	must.Equal(t, words("entity", "history", "Stock", "fruit", "plum"), "")
	u.prints(`{"time":"NOW","kind":"insert","partition_key":"fruit","row_key":"pear","credential":"key/1","old":null,"new":{"PartitionKey":"fruit","RowKey":"pear","Timestamp":"NOW","Count":5}}`,
		"entity", "history", "Stock", "fruit", "pear", "-o", "jsonl")
	u.Refuses("TableNotFound", "entity", "history", "Absent", "fruit", "pear")

	u.Run("index", "create", "Stock", "RowKey,Count")
	must.Contain(t, u.Exits(0, "table", "restore", "Stock", "--as-of", then, "--as", "Before", "--filter", "Count gt 10").Stderr, "Restored 1 entity")
	must.Contain(t, u.Run("query", "Before", "--filter", "RowKey eq 'apple' and Count eq 12", "--explain"), "index on RowKey,Count", "Rows returned       1\n")
	must.Equal(t, u.Run("entity", "get", "Before", "fruit", "apple"), u.Run("entity", "get", "Stock", "fruit", "apple", "--as-of", then))
	u.Refuses("TableAlreadyExists", "table", "restore", "Stock", "--as-of", then, "--as", "Before")
	u.Refuses("give --as-of TIME and --as NEW", "table", "restore", "Stock", "--as", "Other")
}

func TestPrintingChanges(t *testing.T) {
	t.Parallel()
	u, dev, then := stockWithAPast(t)
	kinds := func(args ...string) (kinds string, cursors []string) {
		for line := range strings.Lines(u.Run(append([]string{"changes", "Stock"}, args...)...)) {
			var c struct{ Kind, Cursor string }
			must.OK(t, json.Unmarshal([]byte(line), &c))
			kinds, cursors = kinds+c.Kind[:1], append(cursors, c.Cursor)
		}
		return kinds, cursors
	}
	expect := func(want string, args ...string) {
		t.Helper()
		got, _ := kinds(args...)
		must.Equal(t, got, want)
	}
	all, cursors := kinds()
	must.Equal(t, all, "iiiud")
	expect("ud", "--from", then)
	expect("ii", "--from", "snapshot")
	expect("iud", "--filter", "RowKey eq 'apple'")
	first, _ := kinds("--worker", "0", "--workers", "2")
	expect(strings.TrimPrefix(all, first), "--worker", "1", "--workers", "2")
	u.prints(`{"cursor":"`+cursors[4]+`","time":"NOW","kind":"delete","partition_key":"fruit","row_key":"apple","credential":"key/1",`+
		`"old":{"PartitionKey":"fruit","RowKey":"apple","Timestamp":"NOW","Count":0},"new":null}`, "changes", "Stock", "--from", cursors[3])
	u.Refuses("--from must be", "changes", "Stock", "--from", "yesterday")
	u.Refuses("MomentNotKept", "changes", "Stock", "--from", "2h")
	u.Refuses("no worker 0 of 0", "changes", "Stock", "--worker", "0", "--workers", "0")

	now := regexp.MustCompile(`--from (\S+)`).FindStringSubmatch(u.Exits(0, "changes", "Stock", "--from", "now").Stderr)[1]
	follower := u.Start("changes", "Stock", "--from", now, "--follow", "--consumer", "audit")
	u.Run("entity", "put", "Stock", "fruit", "plum")
	follower.WaitForLog(`^\{"cursor".*"plum".*\}\n$`)
	follower.StopCleanly()
	if runtime.GOOS != "windows" {
		expect("", "--consumer", "audit")
	}
	must.Contain(t, u.Run("consumer", "list", "Stock"), "LAG", "audit")
	must.OK(t, dev.HasMetric(`trestle_consumer_lag_seconds\{account="",.*consumer="",table=""\} \d`))
	u.Refuses("--yes", "consumer", "delete", "Stock", "audit")
	u.Run("consumer", "delete", "Stock", "audit", "--yes")
	u.prints("[]", "consumer", "list", "Stock", "-o", "json")
}

func TestALongPollEndsWithAPageWhenItsNodeStops(t *testing.T) {
	t.Parallel()
	u, dev, _ := stockWithAPast(t)
	cursor := regexp.MustCompile(`--from (\S+)`).FindStringSubmatch(u.Exits(0, "changes", "Stock").Stderr)[1]
	url, status := dev.REST()+"/Stock/$changes?wait=20&cursor="+cursor+"&"+u.Run("sas", "table", "Stock"), make(chan string, 1)
	sent := make(chan struct{})
	go func() {
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) { close(sent) }})
		response, err := http.DefaultClient.Do(must.Get(http.NewRequestWithContext(ctx, http.MethodGet, url, nil)))
		if err != nil {
			status <- err.Error()
			return
		}
		defer response.Body.Close()
		status <- response.Status
	}()
	<-sent
	u.Run("query", "Stock") // By its end, the node has taken the poll.
	began := time.Now()
	if dev.StopCleanly(); time.Since(began) > 10*time.Second {
		t.Errorf("the stop took %v", time.Since(began))
	}
	if got := <-status; got != "200 OK" && runtime.GOOS != "windows" {
		t.Errorf("the poll ended with %s", got)
	}
}
