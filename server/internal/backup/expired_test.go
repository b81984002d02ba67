package backup_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"trestle/client"
	"trestle/proto/clusterpb"
	"trestle/server/internal/backup"
	"trestle/test/must"
)

// replaceExpiries changes the rules in a backup. It then has entities that have expired since it was taken, with no wait for that.
func replaceExpiries(t *testing.T, dir string, rules map[string]*clusterpb.Expiry) {
	saved, err := backup.Open(t.Context(), openDir(t, dir))
	must.OK(t, err)
	for _, table := range saved.Tables {
		if rule := rules[table.Name]; rule != nil {
			table.Record.Value.Settings.Expiry = rule
		}
	}
	body, err := json.Marshal(saved.Manifest)
	must.OK(t, err)
	must.WriteFile(t, filepath.Join(dir, "manifest.json"), fmt.Appendf(nil, "{\"sha256\": \"%x\", \"backup\":\n%s}\n", sha256.Sum256(body), body))
}

func TestARestoreCountsWhatHasExpiredOrLeavesTheExpiryOff(t *testing.T) {
	t.Parallel()
	s, ctx, dir := startSingle(t, 2), t.Context(), t.TempDir()
	fill(t, s.Client, "Plain", 7, 5)
	fill(t, s.Client, "Lasting", 5, 5)
	fill(t, s.Client, "Brief", 4, 1)
	must.OK(t, s.CreateTableWith(ctx, "Visits", client.TableOptions{IgnorePropertyCase: true}))
	past, future := time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	for i, end := range []any{past, past, future, "no time", past} {
		_, err := s.Table("Visits").Insert(ctx, client.Entity{PartitionKey: fmt.Sprint(i), Properties: []client.Property{{Name: "endsat", Value: end}}})
		must.OK(t, err)
	}
	want := digest(t, s.Client, "Visits")
	for _, table := range []string{"Visits", "Brief", "Lasting"} {
		must.OK(t, s.Table(table).SetExpiry(ctx, client.Expiry{Property: "Absent"}))
	}
	s.run("backup", dir)
	replaceExpiries(t, dir, map[string]*clusterpb.Expiry{
		"Visits": {Property: "EndsAt"}, "Brief": {Lifetime: 1}, "Lasting": {Lifetime: int64(time.Hour / 100)},
	})

	to := startSingle(t, 3)
	stdout, stderr := to.run("restore", dir, "--json")
	var done backup.Restored
	must.OK(t, json.Unmarshal([]byte(stdout), &done))
	if done.Entities != 14 || done.Expired != 7 {
		t.Errorf("got %s, want 14 entities and 7 expired", stdout)
	}
	must.Contain(t, stderr, "Table Visits of account testaccount has an expiry, and 3 of its 5", "4 of its 4", "Table Lasting of account testaccount has an expiry, which")
	for table, count := range map[string]int{"Plain": 7, "Lasting": 5, "Brief": 0, "Visits": 2} {
		to.wantCount(table, count)
	}

	must.OK(t, to.DeleteTable(ctx, "Visits"))
	stdout, _ = to.run("restore", dir, "--table=Visits")
	must.Contain(t, stdout, "1 table and 2 entities", "leaves out 3 entities that had expired")

	must.OK(t, to.DeleteTable(ctx, "Visits"))
	for table, flag := range map[string]string{"Visits": "--no-expiry", "Old": "--as=Old"} {
		stdout, stderr = to.run("restore", dir, "--table=Visits", flag)
		must.Contain(t, stdout+stderr, "1 table and 5 entities", "Table "+table+" of account testaccount is restored without its expiry")
		wantSame(t, want, to.Client, table)
	}
}
