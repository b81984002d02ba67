package standby

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
	"trestle/proto/keys"
	"trestle/proto/registry"
)

// tablesAtOnce is how many tables are configured, or written to, together.
const tablesAtOnce = 16

// targets returns the tables that the primary's changes go to, and how the catalog holds them.
func (s *session) targets() ([]*clusterpb.Table, func(*clusterpb.Table) *clusterpb.Record) {
	if s.site.Copy != nil {
		return s.Router.Catalog().IncomingTables(), incomingRecord
	}
	return visibleTables(s.Router.Catalog()), tableRecord
}

// configure follows a change of the schema. It gives the ranges the settings that they lack.
func (s *session) configure(ctx context.Context) error {
	tables, record := s.targets()
	var done []*clusterpb.Change
	group, configuring := errgroup.WithContext(ctx)
	group.SetLimit(tablesAtOnce)
	s.tables = make(map[uint64]*clusterpb.Table, len(tables))
	for _, table := range tables {
		if table.PropagatedVersion < table.Settings.GetVersion() {
			table = proto.CloneOf(table)
			table.PropagatedVersion = table.Settings.Version
			done = append(done, put(record(table)))
			group.Go(func() error { return s.Router.Configure(configuring, table) })
		}
		s.tables[table.SourceId] = table
	}
	if err := group.Wait(); err != nil || len(done) == 0 {
		return err
	}
	return s.update(ctx, func(*clusterpb.Site) {}, done...)
}

// mirror returns the changes that make the targets match a schema. Clients see nothing of a copy's, nor its accounts.
func (s *session) mirror(ctx context.Context, schema *clusterpb.Schema) ([]*clusterpb.Change, error) {
	if own := s.Router.Catalog().Version(); schema.Version > own {
		return nil, errVersion(schema.Version, own)
	}
	// A table may need a second id, for a restore's fence. None is below the primary's, by which deleted accounts are ordered.
	fresh := 0
	for _, source := range schema.Tables {
		if s.tables[source.Layout.Id] == nil {
			fresh++
		}
	}
	nextID, err := s.newIDs(ctx, 2*fresh, schema.NextId)
	if err != nil {
		return nil, err
	}
	tables, record := s.targets()
	var wanted []*clusterpb.Record
	for _, source := range schema.Tables {
		local := s.tables[source.Layout.Id]
		if local == nil {
			// The feed's id is random so that no cursor of the primary's fits it.
			local = &clusterpb.Table{Layout: &clusterpb.TableLayout{Id: nextID}, FeedId: rand.Uint64() | 1<<63, Restoring: &clusterpb.Restoring{Fence: nextID + 1}}
			nextID += 2
		}
		wanted = append(wanted, record(localize(source, local, schema.Retired)))
	}
	if s.site.Copy != nil {
		return replace(records(tables, record), wanted), nil
	}
	return replace(s.visible(), append(wanted, records(schema.Accounts, accountRecord)...)), nil
}

// localize returns a primary's table as the standby keeps it, given what that has had so far.
func localize(source, local *clusterpb.Table, retired []*clusterpb.RetiredExpiry) *clusterpb.Table {
	table := proto.CloneOf(source)
	table.SourceId, table.Layout.Id, table.FeedId, table.PropagatedVersion = source.Layout.Id, local.Layout.Id, local.FeedId, local.PropagatedVersion
	if table.Restoring != nil {
		table.Restoring.Fence = local.Restoring.GetFence()
	}
	if table.Settings.GetVersion() == local.Settings.GetVersion() {
		table.Settings = local.Settings
		return table
	}
	table.Settings.Retired = new(clusterpb.RetiredExpiries)
	for _, rule := range retired {
		if span := rule.Keys; keys.TableID(span.Start) == source.Layout.Id {
			rule = proto.CloneOf(rule)
			rule.Keys.Start, rule.Keys.End = keys.WithTableID(span.Start, local.Layout.Id), keys.WithTableID(span.End, local.Layout.Id)
			table.Settings.Retired.Rules = append(table.Settings.Retired.Rules, rule)
		}
	}
	return table
}

// publish returns the changes that put a whole copy in the place of all that clients have seen.
func (s *session) publish(accounts []*clusterpb.Account) []*clusterpb.Change {
	incoming := s.Router.Catalog().IncomingTables()
	return replace(slices.Concat(s.visible(), records(incoming, incomingRecord)), slices.Concat(records(incoming, tableRecord), records(accounts, accountRecord)))
}

func (s *session) visible() []*clusterpb.Record {
	catalog := s.Router.Catalog()
	return append(records(visibleTables(catalog), tableRecord), records(catalog.Accounts("", math.MaxInt), accountRecord)...)
}

func accountRecord(account *clusterpb.Account) *clusterpb.Record {
	return &clusterpb.Record{Kind: &clusterpb.Record_Account{Account: account}}
}

func records[T any](items []T, record func(T) *clusterpb.Record) (all []*clusterpb.Record) {
	for _, item := range items {
		all = append(all, record(item))
	}
	return all
}

func tableOf(record *clusterpb.Record) *clusterpb.Table {
	return cmp.Or(record.GetTable(), record.GetDeletedTable(), record.GetIncomingTable())
}

// replace returns the changes that turn some records into others, and that purge the tables which have no place among those.
func replace(had, wanted []*clusterpb.Record) (changes []*clusterpb.Change) {
	missing, kept := make(map[string]*clusterpb.Record, len(wanted)), make(map[uint64]bool, len(wanted))
	for _, record := range wanted {
		missing[registry.Name(record)], kept[tableOf(record).GetLayout().GetId()] = record, true
	}
	for _, record := range had {
		if name := registry.Name(record); missing[name] == nil {
			changes = append(changes, remove(record))
		} else if proto.Equal(missing[name], record) {
			delete(missing, name)
		}
		if table := tableOf(record); table != nil && !kept[table.Layout.Id] {
			changes = append(changes, purge(table))
		}
	}
	for _, record := range wanted {
		if missing[registry.Name(record)] != nil {
			changes = append(changes, put(record))
		}
	}
	return changes
}

func errVersion(primary, standby uint32) error {
	return errcode.New(errcode.InvalidInput, "the primary is at cluster version %d, and the standby only at %d: upgrade the standby", primary, standby)
}
