package backup_test

import (
	"testing"
	"time"

	"trestle/client"
)

func TestOptionsIndexesAndExpiryAreRestored(t *testing.T) {
	t.Parallel()
	s, ctx, dir := startSingle(t, 2), t.Context(), t.TempDir()
	options, expiry := client.TableOptions{ExtendedTypes: true, IgnorePropertyCase: true}, client.Expiry{Property: "Until"}
	check(t, s.CreateTableWith(ctx, "Prices", options))
	prices := s.Table("Prices")
	check(t, prices.CreateIndex(ctx, "Price", nil))
	check(t, prices.SetExpiry(ctx, expiry))
	for i, left := range []time.Duration{time.Hour, time.Hour, time.Hour, -time.Minute} {
		_, err := prices.Insert(ctx, client.Entity{PartitionKey: "p", RowKey: string(rune('a' + i)), Properties: []client.Property{
			{Name: "Price", Value: client.NewDecimal(int64(150+i), 2)}, {Name: "Weight", Value: float32(0.1)}, {Name: "Until", Value: time.Now().Add(left)},
			{Name: "Seen", Value: client.DateTimeOffset{Time: time.Now().In(time.FixedZone("", 3600))}},
		}})
		check(t, err)
	}

	stdout, _ := s.run("backup", dir, "--verify")
	wantText(t, stdout, "1 table and 3 entities")
	s.run("restore", dir, "--table=Prices", "--as=Copy")
	restored := s.Table("Copy")
	wantSame(t, digest(t, s.Client, "Prices"), s.Client, "Copy")
	check(t, restored.WaitForIndex(ctx, "Price", nil))
	described, err := restored.Describe(ctx)
	if check(t, err); described.TableOptions != options || described.Expiry != expiry {
		t.Errorf("the restored table is %+v", described)
	}
	stats, err := restored.Where(client.Eq("price", client.NewDecimal(151, 2))).Explain(ctx)
	if check(t, err); stats.RowsReturned != 1 || stats.IndexEntriesRead == 0 {
		t.Errorf("a query by the index gives %+v", stats)
	}
}
