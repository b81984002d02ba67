//go:build faults && linux

package faults

import (
	"bytes"
	"crypto/rand"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"trestle/client"
	"trestle/test/must"
)

// No answer says which replica gave its rows. But a node that returns a page larger than all that it was sent
// meanwhile read it from its own, and of the nodes that do so at one time, only one leads.
const (
	bulkyTable    = "bulky"
	bulkyBytes    = 40 << 10
	followerPages = "pages from followers"
)

// bulkyValue is random, so that nothing on its way can shrink it.
var bulkyValue = sync.OnceValue(func() []byte {
	value := make([]byte, bulkyBytes)
	rand.Read(value)
	return value
})

// startFollowerPages shows that the lulls work, and so that the other clients' pages come from followers too.
func startFollowerPages(w *workload) {
	e := client.Entity{PartitionKey: "p", RowKey: "r"}
	e.Set("Value", bulkyValue())
	must.OK(w.t, must.ErrorOf(w.createTable(bulkyTable, client.TableOptions{}).Insert(w.t.Context(), e)))
	w.every(300*time.Millisecond, func(*actor) {
		if w.lullLeft() > 0 {
			w.counts.add(followerPages, readEverywhere(w))
		}
	})
}

// awaitFollowerPages is for when the writers have stopped, as faults may have filled every lull.
func awaitFollowerPages(w *workload) {
	must.Eventually(w.t, followerPages, func() error {
		if w.counts.all()[followerPages] > 0 {
			return nil
		}
		w.counts.add(followerPages, readEverywhere(w))
		return errors.New("there have been none")
	})
}

// readEverywhere reads the bulky page through every node at once, and returns how many followers served it themselves.
func readEverywhere(w *workload) int {
	ctx, cancel := w.request()
	defer cancel()
	var local atomic.Int32
	var reading sync.WaitGroup
	for node, c := range w.clients[:len(w.Nodes)] {
		reading.Go(func() {
			before, errBefore := w.bytesSentTo(node)
			page, err := c.Table(bulkyTable).QueryPage(ctx, client.Query{Filter: "PartitionKey eq 'p'"})
			after, errAfter := w.bytesSentTo(node)
			switch {
			case errBefore != nil || errAfter != nil:
				w.t.Error(errors.Join(errBefore, errAfter))
			case err != nil: // A fault may stop any read.
			case len(page.Entities) != 1 || !bytes.Equal(page.Entities[0].Get("Value").([]byte), bulkyValue()):
				w.t.Errorf("at %v, node %d does not show the bulky row as it was written", time.Since(w.began), node)
			case after-before < bulkyBytes:
				local.Add(1)
			}
		})
	}
	reading.Wait()
	return max(0, int(local.Load())-1)
}
