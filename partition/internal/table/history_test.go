package table

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/proto"

	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/test/must"
)

// chronicle is a trial that notes what readers were given as time passed, to hold its history to that later.
type chronicle struct {
	*trial
	random   *rand.Rand
	now      int64
	settings *clusterpb.TableSettings
	// seen has the table as an ordinary read gave it at each close, and fed the changes as a following reader got them.
	seen   map[int64]map[string]string
	fed    []fedChange
	cursor []byte
	// needed has the changes that succeeded only because their entity had not expired, without their values.
	needed []fedChange
	// writers has the credential of each write and bulk delete, by its moment.
	writers map[keys.Moment]string
}

type fedChange struct {
	At                      keys.Moment
	Position, Before, After string
	Credential              string
}

func newChronicle(t *testing.T, seed uint64, slots uint32) *chronicle {
	c := &chronicle{trial: newTrial(t), random: rand.New(rand.NewPCG(seed, 0)), now: 1000, seen: map[int64]map[string]string{}, writers: map[keys.Moment]string{}}
	c.layout.Slots, c.settings = slots, &clusterpb.TableSettings{Version: 1}
	for range 10 {
		c.write()
	}
	c.change(func() { c.settings.History = 1 << 40 })
	c.cursor = keys.Change(keys.ExpiryAt(c.State(1).HistoryFrom+1), nil)
	c.look()
	return c
}

func (c *chronicle) timed(cmd *clusterpb.Command) *clusterpb.Outcome {
	cmd.Time, cmd.Closes = c.now, true
	// Some are too long for their length to fit one byte.
	credential := fmt.Sprintf("subject/%0*d", c.state.Index%4*50, c.state.Index)
	if write := cmd.GetWrite(); write != nil {
		write.Credential = credential
	} else if bulk := cmd.GetClear(); bulk != nil {
		bulk.Credential = credential
	}
	outcome := c.apply(cmd)
	if outcome.Timestamp != 0 || cmd.GetClear() != nil {
		c.writers[keys.WriteAt(c.state.Clock)] = credential
	}
	return outcome
}

func (c *chronicle) change(settings func()) {
	c.settings = proto.CloneOf(c.settings)
	c.settings.Version++
	settings()
	c.timed(&clusterpb.Command{Kind: &clusterpb.Command_ConfigureTable{ConfigureTable: &clusterpb.ConfigureTable{Table: c.layout, Settings: c.settings}}})
}

func (c *chronicle) key(partition, row int) []byte {
	return keys.TableOf(c.layout).Key(keys.Position(fmt.Sprint("p", partition), fmt.Sprint(row)))
}

func (c *chronicle) write() {
	partition := c.random.IntN(5)
	var ops []*clusterpb.Write_Op
	for _, row := range c.random.Perm(4)[:1+c.random.IntN(3)] {
		kind := []entity.OpKind{entity.InsertOrReplace, entity.InsertOrMerge, entity.InsertOrMerge, entity.Merge, entity.Delete}[c.random.IntN(5)]
		due := entity.Property{Name: "Due", Value: entity.DateTime(entity.Ticks(c.now - 5 + c.random.Int64N(40)))}
		properties := []entity.Property{due, number("N", c.random.Int())}[c.random.IntN(2):]
		ops = append(ops, &clusterpb.Write_Op{Kind: uint32(kind), Key: c.key(partition, row), Properties: entity.EncodeProperties(properties)})
	}
	at := c.timed(writeOf(ops...)).Timestamp
	for _, op := range ops {
		if at != 0 && c.cursor != nil && entity.OpKind(op.Kind).NeedsEntity() {
			c.needed = append(c.needed, fedChange{At: keys.WriteAt(at), Position: string(op.Key[keys.PrefixSize:])})
		}
	}
}

// pages reads all of a scan, in chunks of a random size.
func (c *chronicle) pages(text string, past *clusterpb.Past, from []byte) (rows []*clusterpb.ScanResponse_Row, kept bool) {
	for next := from; ; {
		scan := c.scanOf(text, nil, 1+c.random.Uint32N(20))
		scan.Closed = entity.Ticks(c.state.Closed)
		if scan.Past, scan.From, scan.MaxLooked = past, next, c.random.Uint32N(8); !past.GetChanges() {
			scan.Positions = scan.Match.Bounds().Within(keys.Span{Start: next, End: keys.AllPositions().End}).Proto()
		}
		chunk := must.Get(c.Scan(c.t.Context(), c.store, scan))
		if rows, next = append(rows, chunk.Rows...), chunk.Next; next == nil {
			return rows, !chunk.NotKept
		}
	}
}

func (c *chronicle) entities(past *clusterpb.Past) map[string]string {
	rows, kept := c.pages("", past, nil)
	if !kept {
		return nil
	}
	found := map[string]string{}
	for _, row := range rows {
		found[string(row.Position)] = string(row.Value)
	}
	must.Equal(c.t, len(found), len(rows))
	return found
}

func (c *chronicle) changes(text string, from []byte) (changes []fedChange) {
	rows, _ := c.pages(text, &clusterpb.Past{At: c.state.Closed, Changes: true}, from)
	for _, row := range rows {
		at, _ := keys.SplitChange(row.OrderKey)
		stored, err := entity.SplitChange(row.Value)
		c.check(err)
		change := fedChange{at, string(row.Position), string(stored.Before), string(stored.After), string(stored.Credential)}
		if changes = append(changes, change); change.Credential != c.writers[at] {
			c.t.Fatalf("%+v was made by %q", change, c.writers[at])
		}
	}
	return changes
}

func (c *chronicle) finishBuilds() {
	for c.IsBuilding() {
		c.apply(&clusterpb.Command{Kind: &clusterpb.Command_BuildIndexes{BuildIndexes: 1}})
	}
}

// look reads at a time that no write has, since a write is seen a moment before the Timestamp that a busy tick gave it.
func (c *chronicle) look() {
	c.now = max(c.now, c.state.Clock) + 1
	c.timed(&clusterpb.Command{Kind: &clusterpb.Command_Close{Close: &clusterpb.Close{}}})
	c.finishBuilds()
	c.seen[c.now] = c.entities(nil)
	c.fed = append(c.fed, c.changes("", c.cursor)...)
	c.cursor = keys.Change(keys.ExpiryAt(c.now+1), nil)
}

func (c *chronicle) step() {
	c.now += c.random.Int64N(4)
	switch choice := c.random.IntN(40); {
	case choice < 20:
		c.write()
	case choice < 26:
		// Writes in one tick take the range's clock ahead of the time by which they are judged.
		for range 8 {
			c.write()
		}
	case choice < 34:
		c.look()
	case choice < 36:
		_, _, err := c.State(1).FindExpired(c.store, keys.AllEntities(), entity.Ticks(c.now-c.random.Int64N(10)), func(expire *clusterpb.Expire) bool {
			return c.timed(&clusterpb.Command{Kind: &clusterpb.Command_Expire{Expire: proto.CloneOf(expire)}}) != nil
		})
		c.check(err)
	case choice == 36:
		c.change(func() {
			c.settings.Expiry = []*clusterpb.Expiry{nil, {Lifetime: 1 + c.random.Int64N(30)}, {Property: "Due"}}[c.random.IntN(3)]
		})
	case choice == 37:
		c.timed(clearOf(c.layout, keys.PartitionKeys(c.key(c.random.IntN(5), 0))))
	default:
		// A split's child has no more than this.
		batch := c.store.NewIndexedBatch()
		c.check(errors.Join(records.Clear(batch, keys.Indexes(1, 1)), c.save(batch, c.State(1).unbuilt()), batch.Commit(nil)))
	}
}

func clearOf(layout *clusterpb.TableLayout, span keys.Span) *clusterpb.Command {
	return &clusterpb.Command{Kind: &clusterpb.Command_Clear{Clear: &clusterpb.Clear{Table: layout, Keys: span.Proto()}}}
}

func (c *chronicle) sweep(cutoff int64) {
	for must.Get(c.NeedsSweep(c.store, c.State(1), cutoff)) {
		c.timed(&clusterpb.Command{Kind: &clusterpb.Command_SweepHistory{SweepHistory: &clusterpb.SweepHistory{TableId: 1, Cutoff: cutoff}}})
	}
}

func (c *chronicle) sizeIn(spans ...keys.Span) (size int64) {
	for _, span := range spans {
		c.check(records.Each(c.store, span, func(key, value []byte) error {
			size += int64(len(key) + len(value))
			return nil
		}))
	}
	return size
}

func TestHistoryHasWhatReadersWereGiven(t *testing.T) {
	expiries := 0
	for seed := range uint64(30) {
		c := newChronicle(t, seed, []uint32{1, 16, 64}[seed%3])
		first := c.now
		for range 300 {
			c.step()
		}
		c.look()
		for _, want := range c.needed {
			if !slices.ContainsFunc(c.fed, func(f fedChange) bool { return f.At == want.At && f.Position == want.Position && f.Before != "" }) {
				t.Fatalf("seed %d: the feed has no old value for %+v", seed, want)
			}
		}
		times, table, unread := slices.Sorted(maps.Keys(c.seen)), maps.Clone(c.seen[first]), c.fed
		for _, at := range times {
			for ; len(unread) > 0 && unread[0].At.Ticks() <= at; unread = unread[1:] {
				change := unread[0]
				if table[change.Position] != change.Before || change.Before == change.After {
					t.Fatalf("seed %d: %+v follows %q", seed, change, table[change.Position])
				}
				if table[change.Position] = change.After; change.After == "" {
					delete(table, change.Position)
				}
				if change.At.IsExpiry() {
					expiries++
				}
			}
			must.Equal(t, []any{seed, at, table, c.entities(&clusterpb.Past{At: at})}, []any{seed, at, c.seen[at], c.seen[at]})
		}

		// A sweep changes nothing after its cutoff, and the rest is refused.
		middle := times[len(times)/2]
		c.change(func() { c.settings.History = 1 })
		c.sweep(middle)
		later, from := slices.DeleteFunc(c.fed, func(f fedChange) bool { return f.At.Ticks() <= middle }), keys.Change(keys.ExpiryAt(middle+1), nil)
		must.Equal(t, c.changes("", from), later)
		one := slices.DeleteFunc(later, func(f fedChange) bool { return f.Position != string(keys.Position("p1", "2")) })
		for _, filter := range []string{"PartitionKey eq 'p1' and RowKey eq '2'", "endswith(PartitionKey, '1') and RowKey eq '2'"} {
			must.Equal(t, append([]fedChange{}, c.changes(filter, from)...), one)
		}
		must.Equal(t, []any{c.entities(&clusterpb.Past{At: middle}), c.entities(&clusterpb.Past{At: middle - 1}) == nil}, []any{c.seen[middle], true})
		must.Equal(t, c.state.Size, c.sizeIn(keys.AllEntities(), keys.Versions(keys.AllEntities())))

		c.now += 100
		c.sweep(c.now - 1)
		must.Equal(t, c.sizeIn(keys.Versions(keys.AllEntities())), 0)
	}
	if expiries < 100 {
		t.Errorf("only %d entities expired", expiries)
	}
}

func TestAStagedWriteHasItsEntityExpireInTheFeedOnlyIfItFoundItSo(t *testing.T) {
	x, cmd := withLargeEntities(t)
	settings := proto.CloneOf(x.State(1).Settings)
	settings.Version, settings.History = 3, 1<<40
	x.configure(settings)
	x.mustWrite(x.op(entity.Insert, "replaced", entity.Property{Name: "Until", Value: entity.DateTime(500)}))
	x.state.Clock = 600
	write := cmd.GetWrite()
	write.MayStage, write.Credential, write.Ops = true, "key/app", append(write.Ops, x.op(entity.Replace, "replaced"))
	at := keys.WriteAt(x.apply(cmd).Timestamp)
	for x.HasStaged() {
		x.apply(continueWrite())
	}
	for rowKey, wasLive := range map[string]bool{"expired": false, "soon": true, "replaced": true} {
		version, _, err := records.Bytes(x.store, keys.AppendVersion(nil, x.op(entity.Delete, rowKey).Key, at))
		x.check(err)
		if credential, before, err := entity.SplitVersion(version); string(credential) != write.Credential || len(before) > 0 != wasLive {
			t.Errorf("%s has a version of %d bytes by %q, with %v", rowKey, len(before), credential, err)
		}
	}
}

func TestATableWithoutHistoryKeepsNoCredential(t *testing.T) {
	var stores [][][]byte
	for _, credential := range []string{"", "key/app"} {
		x := newTrial(t, "N")
		cmd := writeOf(x.op(entity.Insert, "r", number("N", 1)))
		cmd.GetWrite().Credential = credential
		x.apply(cmd)
		stores = append(stores, x.contents())
	}
	must.Equal(t, stores[1], stores[0])
}

func TestAReadOfThePastNeedsTheRangeClosedAndASweepKeepsTheTablesHistory(t *testing.T) {
	c := newChronicle(t, 1, 1)
	scan := c.scanOf("", nil, 10)
	scan.Past, scan.Closed = &clusterpb.Past{At: c.now + 1}, entity.Ticks(c.now)
	if _, err := c.Scan(t.Context(), c.store, scan); !errors.Is(err, ErrNotClosed) {
		t.Errorf("got %v", err)
	}
	began := c.now
	c.write()
	c.now += 100
	c.timed(&clusterpb.Command{Kind: &clusterpb.Command_SweepHistory{SweepHistory: &clusterpb.SweepHistory{TableId: 1, Cutoff: c.now}}})
	must.Equal(t, c.entities(&clusterpb.Past{At: began}), c.seen[began])

	c.change(func() { c.settings.History = 0 })
	must.Equal(t, c.sizeIn(keys.Versions(keys.AllEntities()), keys.Indexes(1, 1)), 0)
	c.change(func() { c.settings.History = 1 << 40 })
	must.Equal(t, c.entities(&clusterpb.Past{At: began}) == nil, true)
}

func TestALargePartitionIsDeletedAtOneMomentInBoundedSteps(t *testing.T) {
	const rows = 2 * stepEntries
	c := newChronicle(t, 1, 1)
	for row := range rows {
		c.timed(writeOf(&clusterpb.Write_Op{Kind: uint32(entity.Insert), Key: c.key(9, row)}))
	}
	c.now = c.state.Clock + 50
	from := keys.Change(keys.ExpiryAt(c.now), nil)
	c.timed(clearOf(c.layout, keys.PartitionKeys(c.key(9, 0))))
	c.reload()
	if _, err := c.Scan(t.Context(), c.store, c.scanOf("", nil, 1)); !errors.Is(err, ErrStaged) {
		t.Fatalf("a read of half of it got %v", err)
	}
	deletedAt := c.now
	c.now += 50
	c.timed(writeOf(&clusterpb.Write_Op{Kind: uint32(entity.Insert), Key: c.key(9, rows-1)}))
	c.look()
	changes := c.changes("", from)
	if len(changes) != rows+1 || changes[0].At != keys.WriteAt(deletedAt) || changes[rows-1].At != changes[0].At || changes[rows].Before != "" {
		t.Errorf("there are %d changes, from %v", len(changes), changes[0])
	}
}

func TestAReadOfThePastSeeksPastAnEntitysManyVersions(t *testing.T) {
	c := newChronicle(t, 1, 1)
	var middle int64
	for i := range 4000 {
		if c.timed(writeOf(&clusterpb.Write_Op{Kind: uint32(entity.InsertOrReplace), Key: c.key(9, 0)})); i == 2000 {
			middle = c.state.Clock
		}
	}
	c.look()
	scan := c.scanOf("PartitionKey eq 'p9'", nil, 10)
	scan.Past, scan.Closed = &clusterpb.Past{At: middle}, entity.Ticks(c.now)
	r := c.read(t.Context(), c.store, scan)
	steps := 0
	for _, iter := range r.iters {
		steps += iter.Stats().ForwardStepCount[pebble.InterfaceCall]
	}
	if c.check(r.close()); steps > 100 || (&entity.Row{Value: r.chunk.Rows[0].Value}).Timestamp() != entity.Ticks(middle) {
		t.Errorf("%d steps found %v", steps, r.chunk)
	}
}

func TestARestoresWritesAreNoChanges(t *testing.T) {
	c := newChronicle(t, 1, 1)
	restore := writeOf(&clusterpb.Write_Op{Kind: uint32(entity.InsertOrReplace), Key: c.key(9, 0), Timestamp: new(int64(5))})
	restore.GetWrite().Fence = 7
	before := c.now
	c.timed(restore)
	must.Equal(t, []any{c.sizeIn(keys.Versions(keys.AllEntities())), c.entities(&clusterpb.Past{At: before}) == nil}, []any{int64(0), true})
}

func TestAWriteInTheSameTickAsABulkDeleteComesAfterIt(t *testing.T) {
	c := newChronicle(t, 1, 1)
	from := c.cursor
	for range 2 {
		c.timed(writeOf(&clusterpb.Write_Op{Kind: uint32(entity.Insert), Key: c.key(9, 0)}))
		c.timed(clearOf(c.layout, keys.PartitionKeys(c.key(9, 0))))
	}
	c.look()
	must.Equal(t, len(c.changes("", from)), 4)
}
