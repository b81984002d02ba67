//go:build faults

package limits

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"trestle/client"
	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/must"
)

// With its peers frozen, a node can finish nothing, so all that it accepts piles up.
func TestOverloadIsRefusedInBoundedMemory(t *testing.T) {
	const writers, blobBytes, blobs, memoryLimit = 600, 64 << 10, 15, 768 << 20
	cluster := harness.StartCluster(t, harness.Options{})
	node := cluster.Nodes[0]
	drivers := driver.Both(t, node.Endpoint)
	// This also connects gRPC, whose dial could time out once the flood has taken the test's own CPU.
	must.OK(t, drivers[1].CreateTable(t.Context(), "flood"))
	blob := make([]byte, blobBytes)
	rand.Read(blob)
	large := func(partitionKey, rowKey string) client.Entity {
		e := driver.Row(partitionKey, rowKey)
		for i := range blobs {
			e.Set(fmt.Sprint("Blob", i), blob)
		}
		return e
	}

	for _, peer := range cluster.Nodes[1:] {
		peer.Signal(syscall.SIGSTOP)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var flood sync.WaitGroup
	var refused atomic.Int64
	results := make([]error, writers)
	for i := range writers {
		flood.Go(func() {
			key := fmt.Sprint(i)
			_, results[i] = drivers[i%2].Write(ctx, "flood", driver.Inserts(large(key, "a"), large(key, "b"))...)
			if driver.Code(results[i]) == "ServerBusy" {
				refused.Add(1)
			}
		})
	}
	must.Eventually(t, "most writes are refused", func() error {
		if count := refused.Load(); count < writers*9/10 {
			return fmt.Errorf("%d of %d", count, writers)
		}
		return nil
	})
	for _, peer := range cluster.Nodes[1:] {
		peer.Signal(syscall.SIGCONT)
	}
	flood.Wait()

	peak := node.PeakMemory()
	t.Logf("offered %d MiB; the node's memory peaked at %d MiB", writers*2*blobs*blobBytes>>20, peak>>20)
	if peak > memoryLimit {
		t.Errorf("that is more than %d MiB", memoryLimit>>20)
	}
	for i, result := range results {
		_, err := drivers[1].Get(t.Context(), "flood", fmt.Sprint(i), "b")
		switch code := driver.Code(result); code {
		case "":
			driver.WantCode(t, "a write that succeeded", err, "")
		case "ServerBusy":
			driver.WantCode(t, "a write that was refused", err, "ResourceNotFound")
		case "OperationTimedOut":
		default:
			t.Errorf("write %d: %.300s", i, code)
		}
	}
}
