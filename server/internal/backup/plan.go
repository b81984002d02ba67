package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
)

// Selection says what to restore. Its zero value is everything.
type Selection struct {
	Account string
	Table   string
	// As is a new name for the Table. That is for looking at old data, so the table gets no expiry.
	As string
}

func (s Selection) isAll() bool { return s == Selection{} }

func (s Selection) has(account, table string) bool {
	return (s.Account == "" || account == s.Account) && (s.Table == "" || strings.EqualFold(table, s.Table))
}

// leftOut returns the tables that a selection names, and that the backup knows it lacks.
func (b *Backup) leftOut(s Selection) []LeftOut {
	return slices.DeleteFunc(slices.Clone(b.LeftOut), func(l LeftOut) bool { return !s.has(l.Account, l.Name) })
}

// pick returns what a selection names in the backup.
func (b *Backup) pick(s Selection) ([]Account, []Table, error) {
	if s.As != "" {
		if s.Table == "" {
			return nil, nil, errors.New("--as needs --table")
		}
		if err := entity.CheckTableName(s.As); err != nil {
			return nil, nil, fmt.Errorf("--as: %w", err)
		}
	}
	accounts := slices.DeleteFunc(slices.Clone(b.Accounts), func(a Account) bool { return s.Account != "" && a.Name != s.Account })
	tables := slices.DeleteFunc(slices.Clone(b.Tables), func(t Table) bool { return !s.has(t.Account, t.Name) })
	switch left := b.leftOut(s); {
	case s.Account != "" && len(accounts) == 0:
		return nil, nil, fmt.Errorf(`the backup has no account %.80q: "trestle backup verify" lists what it has`, s.Account)
	case s.Table == "":
		return accounts, tables, nil
	case len(tables) == 0 && len(left) > 0:
		return nil, nil, fmt.Errorf("the backup left out table %s of account %s: %s", left[0].Name, left[0].Account, left[0].Reason)
	case len(tables) == 0:
		return nil, nil, fmt.Errorf(`the backup has no table %.80q: "trestle backup verify" lists what it has`, s.Table)
	case len(tables) > 1:
		return nil, nil, fmt.Errorf("the accounts %s and %s both have a table %s: choose one with --account", tables[0].Account, tables[1].Account, s.Table)
	default:
		return slices.DeleteFunc(accounts, func(a Account) bool { return a.Name != tables[0].Account }), tables, nil
	}
}

// target is a table to restore.
type target struct {
	saved *Table
	// record is what the table should be, and once its restore has started, what the catalog has.
	record *clusterpb.Table
}

func (t *target) name() *clusterpb.TableName {
	return &clusterpb.TableName{Account: t.record.Account, Name: t.record.Name}
}

// plan is what a restore has to do in a cluster as it is now.
type plan struct {
	accounts []Account
	// existed has the names of the accounts that the cluster has.
	existed map[string]bool
	// missing is the first of the accounts that the cluster lacks, if any.
	missing string
	// targets is by the tables' ids in the backup.
	targets map[uint64]*target
	// finished is the tables that an earlier run has restored.
	finished []*clusterpb.Table
}

func (b *Backup) plan(o RestoreOptions, catalog *clusterpb.ReadCatalogResponse) (*plan, error) {
	accounts, tables, err := b.pick(o.Selection)
	if err != nil {
		return nil, err
	}
	if catalog.Version < b.ClusterVersion {
		return nil, fmt.Errorf(`this restore needs cluster version %d, and the cluster is at %d: see "trestle cluster upgrade"`, b.ClusterVersion, catalog.Version)
	}
	p := &plan{accounts: accounts, targets: make(map[uint64]*target), existed: make(map[string]bool)}
	for _, account := range catalog.Accounts {
		p.existed[account.Name] = true
	}
	if i := slices.IndexFunc(accounts, func(a Account) bool { return !p.existed[a.Name] }); i >= 0 {
		p.missing = accounts[i].Name
	}

	fullName := func(table *clusterpb.Table) string { return table.Account + "/" + strings.ToLower(table.Name) }
	existing := make(map[string]*clusterpb.Table)
	for _, table := range catalog.Tables {
		existing[fullName(table)] = table
	}
	picked := idsOf(tables)
	for i := range b.Tables {
		table := &b.Tables[i]
		if !picked[table.ID] {
			continue
		}
		record := proto.CloneOf(table.Record.Value)
		record.Name, record.Origin = cmp.Or(o.As, record.Name), &clusterpb.Origin{Backup: b.Name(), TableId: table.ID}
		if (o.NoExpiry || o.As != "") && expires(record) {
			record.Settings.Expiry = nil
		}
		switch found := existing[fullName(record)]; {
		case found == nil:
			p.targets[table.ID] = &target{table, record}
		case !proto.Equal(found.Origin, record.Origin):
			return nil, wouldOverwrite(found)
		case found.Restoring == nil:
			p.finished = append(p.finished, found)
		case o.As != "" && expires(found):
			return nil, fmt.Errorf("table %s of account %s is half restored with its expiry, which --as leaves off: delete it first", found.Name, found.Account)
		case o.NoExpiry && expires(found):
			return nil, fmt.Errorf("table %s of account %s is half restored with its expiry: delete it first, or resume without --no-expiry", found.Name, found.Account)
		default:
			p.targets[table.ID] = &target{table, found}
		}
	}
	return p, nil
}

func wouldOverwrite(table *clusterpb.Table) error {
	state := "already exists"
	if table.Restoring != nil {
		state = "is half restored from backup " + table.Origin.GetBackup()
	} else if table.Origin != nil {
		state = "already exists, restored from backup " + table.Origin.Backup
	}
	return fmt.Errorf("table %s of account %s %s, and a restore never overwrites: delete it first, or use --table with --as", table.Name, table.Account, state)
}

// needs reports whether a table in the backup is being restored, and may lack entities of the piece with a number.
func (p *plan) needs(id uint64, number int) bool {
	t := p.targets[id]
	return t != nil && number >= int(t.record.Restoring.GetPartsDone())
}

// Begun returns the Names of the backups from which a selection's tables have been restored, or only those of unfinished restores.
func (c *Cluster) Begun(ctx context.Context, s Selection, onlyUnfinished bool) (names []string, err error) {
	catalog, err := c.readCatalog(ctx, false)
	s.Table = cmp.Or(s.As, s.Table)
	for _, table := range catalog.GetTables() {
		if table.Origin != nil && s.has(table.Account, table.Name) && (table.Restoring != nil || !onlyUnfinished) {
			names = append(names, table.Origin.Backup)
		}
	}
	return names, err
}
