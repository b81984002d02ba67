package cli_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"trestle/client"
	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/must"
)

type deletedTable struct {
	Name, Cause string
	ID          uint64
}

func deletedTables(t *testing.T, sh harness.Shell) (tables []deletedTable) {
	t.Helper()
	must.OK(t, json.Unmarshal([]byte(sh.Run("table", "deleted", "-o", "json")), &tables))
	return tables
}

// advised returns the arguments of the last command that a message quotes.
func advised(t *testing.T, message string) []string {
	t.Helper()
	quoted := regexp.MustCompile(`"trestle ([^"]*)"`).FindAllStringSubmatch(message, -1)
	if quoted == nil {
		t.Fatalf("no command is quoted in %q", message)
	}
	return strings.Fields(quoted[len(quoted)-1][1])
}

func TestADeletionOrATruncationCanBeUndoneByDefault(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, harness.Options{})
	sh, other := c.Nodes[0].Shell(t), c.Nodes[1].Shell(t)
	sh.Run("table", "create", "Orders")
	sh.Run("entity", "put", "Orders", "p", "1", "N:Int32=1")
	sh.Run("index", "create", "Orders", "N")
	contents := func(table string) string { return other.Run("query", table, "--orderby", "N", "-o", "jsonl") }
	want := contents("Orders")

	sh.Run(advised(t, sh.Exits(0, "table", "delete", "Orders", "--yes").Stderr)...)
	must.Equal(t, contents("Orders"), want)
	advice := advised(t, sh.Exits(0, "table", "truncate", "Orders", "--yes").Stderr)
	must.Equal(t, contents("Orders"), "")
	sh.Refuses("--as", "table", "undelete", "Orders")
	sh.Run(advice...)
	sh.Refuses("TableAlreadyExists", "table", "rename", "NEW", "orders")
	must.OK(t, driver.REST(t, c.Nodes[2].Endpoint).DeleteTable(t.Context(), "Orders"))
	sh.Run("table", "rename", "NEW", "Orders")
	sh.Run("table", "truncate", "Orders", "--yes")

	c.Nodes[0].Kill()
	c.Nodes[0].StartAndWait()
	kept := deletedTables(t, sh)
	must.Equal(t, []string{kept[0].Cause, kept[1].Cause}, []string{"delete", "truncate"})
	must.OK(t, c.Nodes[0].HasMetric("trestle_deleted_tables 2"))
	sh.Refuses("--id", "table", "purge", "Orders", "--id", "0", "--yes")
	sh.Refuses("--yes", "table", "purge", "Orders")
	sh.Refuses("trestle table deleted", "table", "undelete", "Orders", "--id", "1", "--as", "Other")
	sh.Run("table", "undelete", "Orders", "--id", fmt.Sprint(kept[0].ID), "--as", "Empty")
	must.Equal(t, contents("Empty"), "")
	must.Contain(t, sh.Exits(0, "table", "delete", "Orders", "--purge", "--yes").Stderr, "still keep 1 deleted table")
	must.Equal(t, deletedTables(t, sh), kept[1:])
	sh.Run("table", "delete", "Orders", "--purge", "--yes")
	sh.Run("table", "truncate", "Empty", "--purge", "--yes")
	must.Equal(t, deletedTables(t, sh), []deletedTable{})
	sh.Refuses("TableNotFound", "table", "delete", "Orders", "--purge", "--yes")
}

func TestDevKeepsDeletedTablesOnlyForAsLongAsItIsTold(t *testing.T) {
	t.Parallel()
	for keep, flags := range map[bool][]string{false: nil, true: {"--keep-deleted", "1s"}} {
		dev := harness.StartDev(t, append(flags, "--in-memory")...)
		sh := dev.Shell(t)
		sh.Run("table", "create", "Orders")
		must.Equal(t, strings.Contains(sh.Exits(0, "table", "delete", "Orders", "--yes").Stderr, "undelete"), keep)
		if keep {
			dev.Eventually("the table to be purged", func() error { return dev.HasMetric(`trestle_deleted_tables_purged_total{reason="expired"} 1`) })
		}
		sh.Refuses("No deleted table", "table", "undelete", "Orders")
	}
	harness.NewShell(t).Refuses("not negative", "dev", "--keep-deleted", "-1h")
}

func TestProtectionAndHistoryAreSetAndShown(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, harness.Options{Nodes: 1, InitFlags: []string{"--replicas", "1"}})
	n := c.Nodes[0]
	sh := n.Shell(t)
	sh.Run("table", "create", "Orders")
	sh.Refuses("35 days", "table", "set", "Orders", "--history", "36d", "--protect")
	sh.Refuses("--no-history", "table", "set", "Orders", "--history", "0")
	sh.Run("table", "set", "Orders", "--history", "7d", "--protect")
	shown := sh.Run("table", "show", "Orders")
	must.Contain(t, shown, "Protected             yes", "History               7d", "History size")
	must.Equal(t, sh.Run("query", "Orders", "--count", "--as-of", regexp.MustCompile(`Earliest moment +(\S+)`).FindStringSubmatch(shown)[1]), "0")

	must.Contain(t, fmt.Sprint(driver.REST(t, n.Endpoint).DeleteTable(t.Context(), "Orders")), "TableProtected")
	if err := harness.Client(t, n.Endpoint).Table("Orders").Truncate(t.Context()); !errors.Is(err, client.ErrTableProtected) {
		t.Errorf("a truncation gave %v", err)
	}
	c.Shell().Refuses("protected", "account", "delete", n.Account, "--yes")
	sh.Run(advised(t, sh.Exits(1, "table", "delete", "Orders", "--purge", "--yes").Stderr)...)
	sh.Run("table", "set", "Orders", "--no-history")
	must.Contain(t, sh.Run("table", "show", "Orders"), "Protected             no", "History               none")
	sh.Run("table", "delete", "Orders", "--yes")
}

func TestADeletedAccountComesBackOnlyByAnOperatorsWord(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, harness.Options{Nodes: 1, InitFlags: []string{"--replicas", "1"}})
	o := c.Shell()
	using := func(connection string) harness.Shell {
		return harness.NewShell(t, "TRESTLE_CONNECTION_STRING="+strings.TrimSpace(connection))
	}
	first := using(o.Run("account", "create", "shop"))
	first.Run("table", "create", "Orders")
	first.Run("entity", "put", "Orders", "p", "1")
	second := using(o.Run(advised(t, o.Exits(0, "account", "delete", "shop", "--yes").Stderr)...))
	first.Refuses("AuthenticationFailed", "table", "list")
	must.Equal(t, second.Run("query", "Orders", "--count"), "1")

	o.Run("account", "delete", "shop", "--yes")
	made := o.Exits(0, "account", "create", "shop")
	third := using(made.Stdout)
	must.Equal(t, deletedTables(t, third), []deletedTable{})
	third.Refuses("trestle account undelete", "table", "undelete", "Orders")
	o.Refuses("--yes", advised(t, made.Stderr)...)
	o.Run("account", "undelete", "shop", "--yes")
	third.Run("table", "undelete", "Orders")
	must.Equal(t, third.Run("query", "Orders", "--count"), "1")

	o.Run("account", "delete", "shop", "--yes")
	o.Refuses("--purge", "account", "delete", "shop", "--yes")
	o.Run("account", "delete", "shop", "--purge", "--yes")
	o.Refuses("no table of a deleted account", "account", "undelete", "shop")
	o.AwaitStatus("the entities to be gone", func(s harness.Status) bool { return s.Size == 0 })
}
