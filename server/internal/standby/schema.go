package standby

import (
	"cmp"
	"crypto/sha256"
	"math"
	"slices"

	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/registry"
)

// schemaOf returns what a standby copies of a catalog that does not change meanwhile. It includes the deleted tables that
// are kept, since undeleting one puts nothing in the journal.
func schemaOf(catalog *registry.Registry) (*clusterpb.Schema, error) {
	schema := &clusterpb.Schema{Version: catalog.Version(), Accounts: slices.DeleteFunc(catalog.Accounts("", math.MaxInt), (*clusterpb.Account).GetDeleting)}
	schema.Edits = catalog.Settings().GetSchemaEdits()
	if site := catalog.Site(); site.GetMode() == clusterpb.Site_MODE_DEMOTED {
		schema.Demotion = site.Term
	}
	for _, table := range catalog.AllTables() {
		if !table.Deleting || table.Deletion != nil {
			schema.Tables = append(schema.Tables, portable(table))
		}
	}
	for _, table := range catalog.AllDeleted() {
		if !table.Deleting {
			schema.Tables = append(schema.Tables, portable(table))
		}
	}
	// The end of a deletion then changes nothing.
	slices.SortFunc(schema.Tables, func(a, b *clusterpb.Table) int { return cmp.Compare(a.Layout.Id, b.Layout.Id) })
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(schema)
	digest := sha256.Sum256(encoded)
	schema.Digest, schema.NextId = digest[:], catalog.Settings().GetNextId()
	return schema, err
}

// portable returns a table without its history and the work under way on it. A deletion that has begun counts as done, and
// a rename or a truncation as not begun.
func portable(stored *clusterpb.Table) *clusterpb.Table {
	table := proto.CloneOf(stored)
	table.ForgetPast()
	table.Deleting, table.PropagatedVersion, table.SourceId = false, 0, stored.SourceId
	if table.Settings != nil {
		table.Layout.Epoch, table.Settings.MinEpoch = stored.Settings.MinEpoch, stored.Settings.MinEpoch
	}
	if table.Restoring != nil {
		table.Restoring = new(clusterpb.Restoring)
	}
	return table
}

// omitKnown takes out of a schema the tables that an earlier one has too, and returns their ids. known may be nil.
func omitKnown(schema, known *clusterpb.Schema) (unchanged []uint64) {
	had := tablesByID(known)
	schema.Tables = slices.DeleteFunc(schema.Tables, func(table *clusterpb.Table) bool {
		same := proto.Equal(table, had[table.Layout.Id])
		if same {
			unchanged = append(unchanged, table.Layout.Id)
		}
		return same
	})
	return unchanged
}

// addKnown undoes omitKnown.
func addKnown(schema, known *clusterpb.Schema, unchanged []uint64) {
	had := tablesByID(known)
	for _, id := range unchanged {
		schema.Tables = append(schema.Tables, had[id])
	}
}

func tablesByID(schema *clusterpb.Schema) map[uint64]*clusterpb.Table {
	tables := make(map[uint64]*clusterpb.Table, len(schema.GetTables()))
	for _, table := range schema.GetTables() {
		tables[table.Layout.Id] = table
	}
	return tables
}
