package client_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	"trestle/client"
	"trestle/test/must"
)

// Whatever the batches turn out to be, the table and the failures are those of writing one by one.
func TestBulkWritesActAsIfMadeInTurn(t *testing.T) {
	for seed, options := range []client.BulkOptions[int]{{}, {Parallel: 1}, {Parallel: 8, BufferBytes: 20_000}} {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			table, random := emptyTable(t), rand.New(rand.NewPCG(uint64(seed), 0))
			failed, wantFailed, want := map[int]string{}, map[int]string{}, map[string]any{}
			options.OnFailure = func(i int, err error) error {
				refusal, _ := errors.AsType[*client.Error](err)
				failed[i] += refusal.Code
				return nil
			}
			w := client.NewBulkWriter(t.Context(), table, options)
			const count = 800
			for i := range count {
				e := entityWith(fmt.Sprint(random.IntN(3)), fmt.Sprint(random.IntN(100)), "Step", int64(i))
				_, exists := want[keyOf(e)]
				operation := client.InsertOrReplace(e)
				switch choice := random.IntN(20); {
				case choice == 0:
					e.Set("not a name", true)
					operation, wantFailed[i] = client.InsertOrMerge(e), "PropertyNameInvalid"
				case choice == 1:
					e.Set("Unsendable", struct{}{})
					operation, wantFailed[i] = client.Insert(e), "InvalidValueType"
				case choice < 5:
					operation = client.Delete(e.PartitionKey, e.RowKey, client.AnyETag)
					if delete(want, keyOf(e)); !exists {
						wantFailed[i] = "ResourceNotFound"
					}
				case choice < 10 && exists:
					operation, wantFailed[i] = client.Insert(e), "EntityAlreadyExists"
				case choice < 10:
					operation, want[keyOf(e)] = client.Insert(e), int64(i)
				default:
					want[keyOf(e)] = int64(i)
				}
				must.OK(t, w.Add(operation, i))
			}
			must.OK(t, w.Flush())

			got := map[string]any{}
			for _, e := range queryAll(t, table, client.Query{}) {
				got[keyOf(e)] = e.Get("Step")
			}
			must.Equal(t, got, want)
			must.Equal(t, failed, wantFailed)
			must.Equal(t, w.Written(), int64(count-len(wantFailed)))
		})
	}
}

func TestBulkWriterFillsBatchesFromInterleavedPartitions(t *testing.T) {
	table := emptyTable(t)
	w := client.NewBulkWriter(t.Context(), table, client.BulkOptions[int]{})
	var adders sync.WaitGroup
	for adder := range 4 {
		adders.Go(func() {
			for i := range 250 {
				if err := w.Add(client.Insert(entityWith(fmt.Sprint(i%5), fmt.Sprint(adder, "-", i))), i); err != nil {
					t.Error(err)
				}
			}
		})
	}
	adders.Wait()
	must.OK(t, w.Flush())

	// The entities of a batch share an ETag.
	batches := map[string]int{}
	for _, e := range queryAll(t, table, client.Query{}) {
		batches[e.PartitionKey+string(e.ETag)]++
	}
	must.Equal(t, len(batches), 10)
	for _, size := range batches {
		must.Equal(t, size, client.MaxBatchOperations)
	}
}

func TestBulkWriterKeepsToTheLimitsOfARequest(t *testing.T) {
	table, failed := emptyTable(t), map[string]error{}
	w := client.NewBulkWriter(t.Context(), table, client.BulkOptions[string]{
		OnFailure: func(rowKey string, err error) error { failed[rowKey] = err; return nil },
	})
	blob := make([]byte, 64<<10)
	for i := range 70 {
		blob[0] = byte(i) // The writer must have taken a copy.
		must.OK(t, w.Add(client.Insert(entityWith("p", fmt.Sprintf("%02d", i), "Blob", blob)), ""))
	}
	wide := entityWith("p", "wide")
	for i := range 100_000 {
		wide.Properties = append(wide.Properties, client.Property{Name: fmt.Sprint("P", i), Value: true})
	}
	must.OK(t, w.Add(client.Insert(wide), "wide"))
	must.OK(t, w.Add(client.Insert(entityWith("p", "huge", "Blob", make([]byte, 5<<20))), "huge"))
	must.OK(t, w.Flush())

	must.Equal(t, len(failed), 2)
	expectFailure(t, failed["wide"], client.ErrInvalid, "TooManyProperties")
	expectFailure(t, failed["huge"], client.ErrInvalid, "EntityTooLarge")
	stored := queryAll(t, table, client.Query{})
	must.Equal(t, len(stored), 70)
	for i, e := range stored {
		must.Equal(t, e.Get("Blob").([]byte)[0], byte(i))
	}
}

func TestBulkWriterStops(t *testing.T) {
	table, taken := emptyTable(t), entityWith("p", "taken")
	fill(t, table, taken)
	c, err := client.New(connectionString())
	must.OK(t, err)
	defer c.Close()
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	errEnough := errors.New("enough")
	carryOn := client.BulkOptions[int]{OnFailure: func(int, error) error { return nil }}
	giveUp := client.BulkOptions[int]{OnFailure: func(int, error) error { return errEnough }}

	for name, test := range map[string]struct {
		writer   *client.BulkWriter[int]
		kind     error
		mentions string
	}{
		"with no OnFailure":     {client.NewBulkWriter(t.Context(), table, client.BulkOptions[int]{}), client.ErrEntityExists, `("p", "taken")`},
		"when told to":          {client.NewBulkWriter(t.Context(), table, giveUp), errEnough, ""},
		"with no table":         {client.NewBulkWriter(t.Context(), c.Table("absent"), carryOn), client.ErrTableNotFound, ""},
		"with a bad table name": {client.NewBulkWriter(t.Context(), c.Table("no good"), carryOn), client.ErrInvalid, "no good"},
		"with its context":      {client.NewBulkWriter(cancelled, table, carryOn), context.Canceled, ""},
		"with bad options":      {client.NewBulkWriter(t.Context(), table, client.BulkOptions[int]{Parallel: -1}), client.ErrInvalid, "Parallel"},
	} {
		t.Run(name, func(t *testing.T) {
			w := test.writer
			_ = w.Add(client.Insert(taken), 0) // Flush gives the same error.
			_ = w.Add(client.Delete("p", "taken", client.AnyETag), 1)
			expectFailure(t, w.Flush(), test.kind, test.mentions)
			expectFailure(t, w.Add(client.Insert(entityWith("p", "later")), 2), test.kind, test.mentions)
			must.Equal(t, w.Written(), 0)
			must.Equal(t, len(queryAll(t, table, client.Query{})), 1)
		})
	}
}

func BenchmarkBulkWriter(b *testing.B) {
	for name, partitionOf := range map[string]func(int) int{
		"one partition":               func(int) int { return 0 },
		"1000 interleaved partitions": func(i int) int { return i % 1000 },
		"a partition each":            func(i int) int { return i },
	} {
		b.Run(name, func(b *testing.B) {
			w := client.NewBulkWriter(b.Context(), emptyTable(b), client.BulkOptions[int]{})
			b.ResetTimer()
			for i := range b.N {
				must.OK(b, w.Add(client.Insert(entityWith(fmt.Sprint(partitionOf(i)), fmt.Sprintf("%09d", i), "Name", "a few words", "Count", i)), i))
			}
			must.OK(b, w.Flush())
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "entities/s")
		})
	}
}
