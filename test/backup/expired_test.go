package backup_test

import (
	"testing"
	"time"

	"trestle/client"
)

func TestARestoreNamesAnExpiryOrLeavesItOff(t *testing.T) {
	t.Parallel()
	s, ctx, dir := startSingle(t, 2), t.Context(), t.TempDir()
	fill(t, s.Client, "Visits", 10, 5)
	want := digest(t, s.Client, "Visits")
	check(t, s.Table("Visits").SetExpiry(ctx, client.Expiry{Property: "EndsAt"}))
	s.run("backup", dir)

	_, stderr := s.run("restore", dir, "--table=Visits", "--as=Expiring")
	wantText(t, stderr, "Table Expiring of account testaccount has an expiry", "--no-expiry")
	_, stderr = s.run("restore", dir, "--table=Visits", "--as=Lasting", "--no-expiry")
	wantText(t, stderr, "Table Lasting of account testaccount is restored without its expiry")
	wantSame(t, want, s.Client, "Lasting")

	// An entity whose time has passed is gone from one, and stays in the other.
	for table, count := range map[string]int{"Expiring": 10, "Lasting": 11} {
		_, err := s.Table(table).Insert(ctx, client.Entity{PartitionKey: "late", Properties: []client.Property{{Name: "EndsAt", Value: time.Now().Add(-time.Hour)}}})
		check(t, err)
		s.wantCount(table, count)
	}
}
