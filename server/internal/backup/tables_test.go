package backup_test

import (
	"errors"
	"path/filepath"
	"testing"
	"time"

	"trestle/client"
	"trestle/test/must"
)

func TestARestoreBringsBackOptionsIndexesAndExpiry(t *testing.T) {
	t.Parallel()
	from, to, dir := startSingle(t, 3), startSingle(t, 2), filepath.Join(t.TempDir(), "backup")
	onData := func(s *site, args ...string) string {
		t.Helper()
		return s.Nodes[0].Shell(t).Exits(0, args...).Stdout
	}
	onData(from, "table", "create", "Ledger", "--extended-types", "--ignore-property-case", "--slots", "256")
	onData(from, "entity", "put", "Ledger", "a", "kept", "Total:Decimal=12.50", "Level:Single=0.1", "Until:DateTimeOffset=2999-01-01T00:00+05:30")
	onData(from, "entity", "put", "Ledger", "b", "kept", "TOTAL:Decimal=99.0")
	onData(from, "entity", "put", "Ledger", "c", "expired", "Total:Decimal=12.50", "Closed:DateTime=2001-01-01")
	onData(from, "index", "create", "Ledger", "Total")
	onData(from, "index", "create", "Ledger", "rowkey,total")
	// What a rule expired stays gone, though the backup has only the rule that replaced it.
	onData(from, "table", "set", "Ledger", "--expire-by", "Closed", "--yes")
	onData(from, "table", "set", "Ledger", "--expire-by", "until", "--yes")

	from.run("backup", dir)
	to.run("restore", dir)
	must.OK(t, errors.Join(to.Table("Ledger").WaitForIndex(t.Context(), "Total", nil), to.Table("Ledger").WaitForIndex(t.Context(), "RowKey, Total", nil)))
	for _, args := range [][]string{{"table", "show", "Ledger"}, {"query", "Ledger", "--orderby", "total desc", "-o", "jsonl"}} {
		if want, got := onData(from, args...), onData(to, args...); got != want {
			t.Errorf("trestle %q printed:\n%swant:\n%s", args, got, want)
		}
	}
	must.Contain(t, onData(to, "query", "Ledger", "--filter", "total eq 12.5m", "--explain"), "index on", "Rows returned       1\n")
	must.Contain(t, onData(to, "query", "Ledger", "--filter", "RowKey eq 'kept'", "--orderby", "Total", "--explain"), "index on RowKey,total", "Rows returned       2\n")
	onData(to, "entity", "put", "Ledger", "d", "late", "Until:DateTime=2001-01-01")
	if got := onData(to, "query", "Ledger", "--count"); got != "2\n" {
		t.Errorf("the restored table has %q entities, want 2", got)
	}
}

func TestARestoreKeepsProtectionAndTheLengthOfHistoryButNoPast(t *testing.T) {
	t.Parallel()
	s, dir, ctx := startSingle(t, 2), filepath.Join(t.TempDir(), "backup"), t.Context()
	fill(t, s.Client, "First", 10, 1)
	must.OK(t, errors.Join(s.Table("First").SetHistory(ctx, time.Hour), s.Table("First").Truncate(ctx), s.RenameTable(ctx, "First", "Orders")))
	must.Get(s.Table("Orders").Insert(ctx, client.Entity{}))
	must.OK(t, s.Table("Orders").SetProtection(ctx, true))
	s.run("backup", dir)
	s.run("restore", dir, "--table", "Orders", "--as", "Copy")

	wantSame(t, digest(t, s.Client, "Orders"), s.Client, "Copy")
	d, record := must.Get(s.Table("Copy").Describe(ctx)), catalog(t, s.operator()).Tables[0]
	if !d.Protected || d.History.Length != time.Hour || record.FeedId != 0 || len(record.Predecessors) > 0 || record.Settings.BeginsAt != 0 {
		t.Errorf("the copy is %+v, with the record %v", d, record)
	}
}
