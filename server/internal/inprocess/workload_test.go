package inprocess

import (
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/wait"
	"trestle/router"
	"trestle/test/must"
)

func op(kind entity.OpKind, partitionKey, rowKey string, n int) entity.Op {
	return entity.Op{Kind: kind, Entity: entity.Entity{PartitionKey: partitionKey, RowKey: rowKey, Properties: []entity.Property{
		{Name: "N", Value: entity.Int32(int32(n))}, {Name: "Padding", Value: entity.Binary(make([]byte, 200))},
	}}}
}

func (c *cluster) write(ctx context.Context, ops ...entity.Op) error {
	_, err := c.router.Write(ctx, account, tableName, ops)
	return err
}

func hundredRows(partitionKey string) (ops []entity.Op) {
	for row := range 100 {
		ops = append(ops, op(entity.InsertOrReplace, partitionKey, fmt.Sprint(row), row))
	}
	return ops
}

// overflowLogs writes until the leader of range 1 has cut its log twice more.
func (c *cluster) overflowLogs() {
	line := `"truncated the log" node=` + c.leader(1) + " range=1 "
	target, i := c.logs.count(line)+2, 0
	must.Await(c.t, "the log is truncated", func() bool {
		i++
		must.OK(c.t, c.write(c.t.Context(), hundredRows(fmt.Sprint("overflow", i%20))...))
		return c.logs.count(line) >= target
	})
}

// all reads every page of a query, and checks their order.
func (c *cluster) all(q router.Query) (entities []entity.Entity) {
	c.t.Helper()
	for {
		page, err := c.router.Query(c.t.Context(), account, tableName, q)
		must.OK(c.t, err)
		for _, e := range page.Entities {
			if n := len(entities); n > 0 && entities[n-1].PartitionKey+"\x00"+entities[n-1].RowKey >= e.PartitionKey+"\x00"+e.RowKey {
				c.t.Fatalf("%s/%s came after %s/%s", e.PartitionKey, e.RowKey, entities[n-1].PartitionKey, entities[n-1].RowKey)
			}
			entities = append(entities, e)
		}
		if q.Token = page.Next; q.Token == (router.Token{}) {
			return entities
		}
	}
}

const batchRows = 3

// load inserts batches, each into a partition of its own, and remembers what it was told of each.
type load struct {
	c       *cluster
	cancel  context.CancelFunc
	writers sync.WaitGroup
	acked   atomic.Int64
	// limit is how many batches may be acknowledged before the writers rest.
	limit   atomic.Int64
	results sync.Map
}

func (c *cluster) startLoad(writers int) *load {
	ctx, cancel := context.WithCancel(c.t.Context())
	l := &load{c: c, cancel: cancel}
	l.limit.Store(math.MaxInt64)
	for writer := range writers {
		l.writers.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				if l.acked.Load() >= l.limit.Load() {
					wait.Pause(ctx, 10*time.Millisecond)
					continue
				}
				partitionKey := fmt.Sprintf("load-%d-%d", writer, i)
				ops := make([]entity.Op, batchRows)
				for row := range ops {
					ops[row] = op(entity.Insert, partitionKey, fmt.Sprint(row), i)
				}
				err := c.write(c.t.Context(), ops...)
				if l.results.Store(partitionKey, err); err == nil {
					l.acked.Add(1)
				}
			}
		})
	}
	c.t.Cleanup(l.writers.Wait)
	return l
}

// startPacedLoad is for a long test, which a load at full speed would fill with data.
func (c *cluster) startPacedLoad() *load {
	l := c.startLoad(2)
	l.limit.Store(0)
	go func() {
		for wait.Pause(c.t.Context(), 10*time.Millisecond) {
			l.limit.Add(1)
		}
	}()
	return l
}

// await waits for more batches to be acknowledged.
func (l *load) await(batches int64) {
	l.c.t.Helper()
	target := l.acked.Load() + batches
	must.Await(l.c.t, "writes succeed", func() bool { return l.acked.Load() >= target })
}

// finish stops the load, and checks each batch against what its writer was told.
func (l *load) finish() {
	l.c.t.Helper()
	l.cancel()
	l.writers.Wait()
	rows := map[string]int{}
	for _, e := range l.c.all(router.Query{}) {
		rows[e.PartitionKey]++
	}
	for key, result := range l.results.Range {
		err, _ := result.(error)
		switch found := rows[key.(string)]; {
		case err == nil && found == batchRows:
		case errcode.Is(err, errcode.ServerBusy) && found == 0:
		case errcode.Is(err, errcode.OperationTimedOut) && found%batchRows == 0:
		default:
			l.c.t.Errorf("batch %s was answered %v, and has %d rows", key, err, found)
		}
	}
}

func (l *load) finishWithoutErrors() {
	l.c.t.Helper()
	l.finish()
	for key, result := range l.results.Range {
		if result != nil {
			l.c.t.Errorf("batch %s: %v", key, result)
		}
	}
}
