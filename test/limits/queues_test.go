package limits

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"trestle/client"
	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/must"
)

var queueUse = regexp.MustCompile(`(?m)^trestle_queue_used_ratio\{queue="(\w+)"\} (\S+)$`)

// queuesInUse returns the used share of each queue that is not empty.
func queuesInUse(t *testing.T, node *harness.Node) map[string]float64 {
	text, err := node.Probe("/metrics")
	must.OK(t, err)
	queues, used := queueUse.FindAllStringSubmatch(text, -1), map[string]float64{}
	if len(queues) == 0 {
		t.Fatal("the metrics name no queue")
	}
	for _, queue := range queues {
		if ratio, _ := strconv.ParseFloat(queue[2], 64); ratio != 0 {
			used[queue[1]] = ratio
		}
	}
	return used
}

func TestRoomIsHeldUntilAnAnswerIsTakenAndNoLonger(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, harness.Options{Nodes: 2, InitFlags: []string{"--replicas", "1", "--ranges", "4"}})
	node := cluster.Nodes[0]
	drivers := driver.Both(t, node.Endpoint)
	must.OK(t, drivers[0].CreateTable(t.Context(), "things"))

	// Some of these fail, and some are given up, at any stage.
	var calling sync.WaitGroup
	for caller := range 32 {
		calling.Go(func() {
			d, e := drivers[min(caller%4, 1)], driver.Row(fmt.Sprint(caller), "r")
			for i := range caller % 8 {
				e.Set(fmt.Sprint("Text", i), strings.Repeat("\x01", 32<<10))
			}
			if _, err := d.Write(t.Context(), "things", driver.Inserts(e)...); err != nil {
				t.Error(err)
			}
			for i := range 10 {
				ctx, cancel := context.WithCancel(t.Context())
				if i%2 == 1 {
					time.AfterFunc(time.Duration(i)*time.Millisecond, cancel)
				}
				_, _ = d.Get(ctx, "things", e.PartitionKey, []string{"r", "r", "none"}[i%3])
				_, _ = d.Query(ctx, "things", client.Query{Filter: fmt.Sprintf("PartitionKey eq '%d'", caller)})
				_, _ = d.Write(ctx, "things", driver.Inserts(driver.Row(e.PartitionKey, "r"))...)
				cancel()
			}
		})
	}
	calling.Wait()
	awaitEmpty := func() {
		t.Helper()
		for _, node := range cluster.Nodes {
			must.Eventually(t, "all room is given back", func() error {
				if used := queuesInUse(t, node); len(used) > 0 {
					return fmt.Errorf("in use: %v", used)
				}
				return nil
			})
		}
	}
	awaitEmpty()

	// This page's JSON is more than the system's buffers take.
	unread, err := http.Get(node.REST() + "/things()?" + readingSAS(t, node))
	must.OK(t, err)
	if used := queuesInUse(t, node)["requests"]; unread.StatusCode != http.StatusOK || used < 0.03 {
		t.Errorf("an unread page of 3.5 MiB has status %d, and holds %v of the queue", unread.StatusCode, used)
	}
	must.OK(t, unread.Body.Close())
	awaitEmpty()
}

func readingSAS(t *testing.T, node *harness.Node) string {
	return node.Shell(t).Run("sas", "account", "--permissions", "r")
}
