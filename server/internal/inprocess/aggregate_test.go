package inprocess

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"trestle/partition"
	"trestle/proto/aggregate"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/router"
	"trestle/test/must"
)

var sumByPartition = &clusterpb.Aggregation{GroupBy: "PartitionKey", Columns: []*clusterpb.Aggregation_Column{{Function: uint32(aggregate.Sum), Property: "N"}}}

func TestAnAggregateInSeveralPartsAgreesWithAPlainScan(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, 4, partition.Config{})
	for i := range 12 {
		must.OK(t, c.write(t.Context(), hundredRows(fmt.Sprint("p", i))...))
	}
	q := router.Query{Filter: "RowKey ge '2' or N lt 15"}
	want := make(map[string]int64)
	for _, e := range c.all(q) {
		n, _ := e.Lookup("N")
		want[e.PartitionKey] += n.Int()
	}

	c.setIntercept(func(req *clusterpb.CallRequest, call caller) (*clusterpb.CallResponse, error) {
		if scan := req.GetScan(); scan != nil {
			scan.MaxLooked = 30
			defer time.Sleep(time.Duration(scan.MaxNanos)) // This uses up the part's time.
		}
		return call()
	})
	brief, cancel := context.WithTimeout(t.Context(), 5*time.Second)
	defer cancel()
	first := must.Get(c.router.Aggregate(brief, account, tableName, q, sumByPartition, ""))
	if c.setIntercept(nil); first.Next == "" || first.Count == 0 || first.Groups != nil {
		t.Fatalf("the first part is %+v", first)
	}
	// The client may lose a response, and ask again.
	for range 2 {
		got := make(map[string]int64)
		for _, group := range must.Get(c.router.Aggregate(t.Context(), account, tableName, q, sumByPartition, first.Next)).Groups {
			got[group.Key.Text()] = group.Results[0].Int()
		}
		must.Equal(t, got, want)
	}

	if _, err := c.router.Aggregate(t.Context(), account, tableName, q, new(clusterpb.Aggregation), first.Next); !errcode.Is(err, errcode.InvalidInput) {
		t.Errorf("the token of other aggregates gave %v", err)
	}
	group := []byte{3<<3 | 2, 4, 1<<3 | 2, 2, 3<<3 | 2, 0}
	swollen := append(must.Get(base64.RawURLEncoding.DecodeString(first.Next)), bytes.Repeat(group, 50_000)...)
	if _, err := c.router.Aggregate(t.Context(), account, tableName, q, sumByPartition, base64.RawURLEncoding.EncodeToString(swollen)); !errcode.Is(err, errcode.InvalidInput) {
		t.Errorf("a swollen token gave %v", err)
	}
}

func TestManyLargeEntitiesAreGotPageByPage(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 4, partition.Config{})
	c.fillLargeRows(8, 10)
	r, random := c.smallRouter(), rand.New(rand.NewPCG(1, 1))
	var asked []router.Key
	want, got := make(map[router.Key]int), make(map[router.Key]int)
	for range 100 {
		partition, row := random.IntN(9), random.IntN(11)
		key := router.Key{PartitionKey: fmt.Sprint("p", partition), RowKey: fmt.Sprintf("%03d", row)}
		if asked = append(asked, key, router.Key{PartitionKey: key.PartitionKey, RowKey: "00"}); partition < 8 && row < 10 {
			want[key] = 1
		}
	}
	pages := 0
	for q := (router.Query{}); pages == 0 || q.Token != (router.Token{}); pages++ {
		page := must.Get(r.GetMany(t.Context(), account, tableName, asked, q))
		for _, e := range page.Entities {
			got[router.Key{PartitionKey: e.PartitionKey, RowKey: e.RowKey}]++
		}
		q.Token = page.Next
	}
	if must.Equal(t, got, want); pages < 2 {
		t.Errorf("%d entities of %d bytes came in one page", len(got), entity.MaxBinaryBytes)
	}
}
