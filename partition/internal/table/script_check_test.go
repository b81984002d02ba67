package table_test

import (
	"bytes"
	"slices"

	"google.golang.org/protobuf/proto"

	"trestle/partition/internal/records"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/test/must"
)

// checkInvariants compares what a range keeps of itself with what is in the store.
func (s *script) checkInvariants(r *replica) {
	size, sum := s.tally(r)
	if r.state.SizeGuessedAt == 0 && r.state.Size != size {
		s.t.Fatalf("%s: the size is %d, and a count gives %d", s.line, r.state.Size, size)
	}
	if r.state.Sum == nil || r.state.Sum.UnknownAt == 0 && r.state.Sum.Value != sum {
		s.t.Fatalf("%s: the sum is %v, and a count gives %d", s.line, r.state.Sum, sum)
	}
	if r.state.Clock < r.state.Closed {
		s.t.Fatalf("%s: the next Timestamp may be at or below the closed time: %v", s.line, r.state)
	}
	restarted, err := table.Open(s.store, r.state.Range.Id)
	must.OK(s.t, err)
	if !slices.EqualFunc(restarted.States(), r.machine.States(), func(a, b table.State) bool { return proto.Equal(a.TableState, b.TableState) }) {
		s.t.Fatalf("%s: the machine has %v, and the store %v", s.line, r.machine.States(), restarted.States())
	}
	if !slices.Equal(holdersOf(restarted), holdersOf(r.machine)) || restarted.HasLocks() != r.machine.HasLocks() {
		s.t.Fatalf("%s: the machine has the locks %v, and the store %v", s.line, holdersOf(r.machine), holdersOf(restarted))
	}
	for _, state := range r.machine.States() {
		if state.NeedsUpkeep() {
			continue
		}
		want := 0
		for _, row := range s.rowsOf(r, state.Layout) {
			for _, index := range state.Settings.Indexes {
				if _, has := row.Lookup(index.Properties()[0]); has {
					want++
				}
			}
		}
		if got := s.entriesOf(r, state.Layout); got != want {
			s.t.Fatalf("%s: the indexes have %d entries for %d values", s.line, got, want)
		}
	}
}

func (s *script) tally(r *replica) (size int64, sum uint64) {
	must.OK(s.t, records.Each(s.store, r.span(), func(key, value []byte) error {
		size, sum = size+int64(len(key)+len(value)), sum+table.RowHash(key, value)
		return nil
	}))
	return size, sum
}

// rowsOf includes those that have expired.
func (s *script) rowsOf(r *replica, layout *clusterpb.TableLayout) (rows []*entity.Row) {
	must.OK(s.t, records.Each(s.store, r.span(), func(key, value []byte) error {
		if keys.TrailingID(key[:keys.PrefixSize]) == layout.Id {
			rows = append(rows, &entity.Row{Position: bytes.Clone(key[keys.PrefixSize:]), Value: bytes.Clone(value)})
		}
		return nil
	}))
	return rows
}

func (s *script) entriesOf(r *replica, layout *clusterpb.TableLayout) (count int) {
	must.OK(s.t, records.Each(s.store, keys.Indexes(r.state.Range.Id, layout.Id), func(_, _ []byte) error {
		count++
		return nil
	}))
	return count
}
