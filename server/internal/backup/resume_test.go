//go:build unix

package backup_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"testing"

	"trestle/client"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/must"
)

// killHalfWay kills a restore once it has done the first part, and before it can do the last.
func killHalfWay(t *testing.T, s *site, dir string) {
	parts, operator := partsOf(t, dir), s.operator()
	last := parts[len(parts)-1]
	content := must.Get(os.ReadFile(last))
	// A pipe gives the part once, to be checked, and then never again.
	must.OK(t, errors.Join(os.Remove(last), syscall.Mkfifo(last, 0o600)))
	restore := s.sh.Start("restore", dir)
	go func() { _ = os.WriteFile(last, content, 0) }() // If this fails, so does the wait below.
	restore.Eventually("the first part to be restored", func() error {
		tables := catalog(t, operator).Tables
		if len(tables) == 0 || slices.ContainsFunc(tables, func(table *clusterpb.Table) bool { return table.Restoring.GetPartsDone() == 0 }) {
			return fmt.Errorf("the tables are %v", tables)
		}
		return nil
	})
	restore.Kill()
	must.OK(t, os.Remove(last))
	must.WriteFile(t, last, content)
}

func TestAKilledRestoreLooksUnfinishedAndResumes(t *testing.T) {
	t.Parallel()
	from, to, dir, other := startSingle(t, 4), startSingle(t, 2), t.TempDir(), t.TempDir()
	fill(t, from.Client, "Orders", 1000, 5)
	fill(t, from.Client, "Unwanted", 1000, 5)
	from.run("backup", dir)
	from.run("backup", other)
	killHalfWay(t, to, dir)
	to.Nodes[0].Kill()
	to.Nodes[0].Start()
	to.WaitReady()
	to.Client = harness.Client(t, to.Nodes[0].Endpoint)

	if tables := to.tables(); len(tables) > 0 {
		t.Errorf("clients see the tables %q", tables)
	}
	for _, d := range driver.Both(t, to.Nodes[0].Endpoint) {
		_, writeErr := d.Write(t.Context(), "Orders", driver.Op{Kind: driver.InsertOrReplace, Entity: client.Entity{PartitionKey: "p"}})
		_, readErr := d.Query(t.Context(), "Orders", client.Query{})
		if got := fmt.Sprint(driver.Code(writeErr), " ", driver.Code(readErr), " ", driver.Code(d.CreateTable(t.Context(), "Orders"))); got != "ServerBusy ServerBusy TableAlreadyExists" {
			t.Errorf("by %v, a write, a query and a creation get %s", d, got)
		}
	}
	lacking := t.TempDir()
	stdout, stderr := to.run("backup", lacking, "--json")
	must.Contain(t, stdout, `"left_out"`, `"Orders"`, `"it was being restored"`)
	must.Contain(t, stderr, "Orders of account testaccount is left out: it was being restored")
	stdout, stderr = to.run("backup", "verify", lacking)
	must.Contain(t, stdout, "2 tables left out")
	must.Contain(t, stderr, "Orders of account testaccount is left out: it was being restored")
	_, stderr = to.run("restore", lacking)
	must.Contain(t, stderr, "The backup lacks table Orders of account testaccount")
	to.wantRefusal("the backup left out table Orders", "restore", lacking, "--table=orders")
	to.wantRefusal("is half restored from backup", "restore", other)
	must.OK(t, to.DeleteTable(t.Context(), "Unwanted"))

	operator := to.operator()
	late := &clusterpb.RestoreRowsRequest{
		Table: &clusterpb.TableName{Account: "testaccount", Name: "Orders"}, TableId: catalog(t, operator).Tables[0].Layout.Id,
		Rows: entity.AppendRow(nil, entity.Row{Position: keys.Position("late", ""), Value: entity.AppendValue(nil, 1, nil)}),
	}
	must.OK(t, os.Remove(partsOf(t, dir)[0])) // What is done is not read again.
	to.run("restore", dir, "--table=Orders")
	ctx, node := service(t, operator)
	_, err := node.RestoreRows(ctx, late)
	must.Contain(t, fmt.Sprint(err), "another restore has finished it")
	wantSame(t, digest(t, from.Client, "Orders"), to.Client, "Orders")
}
