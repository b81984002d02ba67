package table

import (
	"bytes"
	"context"
	"errors"
	"iter"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/proto"

	"trestle/proto/aggregate"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/filter"
	"trestle/proto/keys"
)

// A full chunk reads on this far for the next match, so that a query's last page seldom has a token.
const lookahead = 1000

// ErrNotClosed means that a read met an entity that has expired by the leader's time, but not yet by the range's.
var ErrNotClosed = errors.New("the range must be closed first")

// Scan is a request for the next chunk of a query.
type Scan struct {
	*clusterpb.ScanRequest
	// Span is the keys to read, which the range must hold.
	Span  keys.Span
	Match *filter.Filter
	ReadTime
	// Claim, if set, says which locks it must wait for.
	Claim *Claim
	// Late is called now and then. The chunk ends as soon as it can after that turns true.
	Late func() bool
	// OnLarge, if set, is called before Late once the scan has met a large entity, and so holds much memory.
	OnLarge func()
}

// rows yields entities with their order keys in the query's order, rising. Both are valid only during the call.
// In the table's own order, an order key is a position. A nil row only marks progress.
type rows = iter.Seq2[[]byte, *entity.Row]

// reader reads one chunk from one view.
type reader struct {
	Scan
	view
	ctx         context.Context
	rangeID     uint64
	table       keys.Table
	state       State
	closed      *entity.Ticks // See matches.
	positions   keys.Spans
	inheritance *Inheritance
	planned     *filter.Planner // See planner.
	chunk       *clusterpb.ScanResponse

	row     entity.Row
	sortKey []byte
	lookups *pebble.Iterator
	// These are for reading changes.
	entities, versions *pebble.Iterator
	lastChange         keys.Moment
	change             []byte
	// Match stands in for the Scan's.
	Match meteredFilter
	// inSorted is set while the rows come from a sorter, which has matched them, and whose work would be lost if the chunk ended.
	inSorted bool

	// work is what has been spent since late and abandoned were brought up to date.
	work            int
	late, abandoned bool
}

// Scan reads at least one row if there is one. If ctx has ended when it returns, the chunk may be wrong.
// It fails with ErrStaged, ErrLocked, ErrNotClosed or ErrNoTimeline, or else only if the store does.
func (m *Machine) Scan(ctx context.Context, store pebble.Reader, scan Scan) (*clusterpb.ScanResponse, error) {
	r := m.read(ctx, store, scan)
	return r.chunk, r.close()
}

func (m *Machine) read(ctx context.Context, store pebble.Reader, scan Scan) *reader {
	r := &reader{
		Scan: scan, view: view{store: store}, ctx: ctx, rangeID: m.rangeID, table: keys.TableOf(scan.Table),
		chunk: &clusterpb.ScanResponse{End: scan.Span.End}, row: entity.Row{Rules: entity.RulesOf(scan.Table)},
	}
	if r.positions = keys.SpansOf(scan.Positions); len(r.positions) == 0 {
		return r
	}
	r.Match = meteredFilter{Filter: scan.Match, r: r}
	// The first iterator fixes the view.
	free, open := false, func() { r.gaps = m.gaps.With(func() { r.lookups = r.open(r.Span) }) }
	if !m.IfWhole(func() { free = m.locks.ifFree(scan.Claim, open) }, r.table.ID) {
		r.err = ErrStaged
		return r
	}
	if !free {
		r.err = ErrLocked
		return r
	}
	if m.State(r.table.ID).TableState != nil {
		r.readState()
		r.openInherited(&m.heir)
	}
	switch {
	case scan.Past != nil:
		r.readPast()
	case scan.Order != nil:
		r.fill(r.inOrder())
	default:
		r.fill(r.inKeyOrder())
	}
	return r
}

// readState takes the table's state from the view, so that an index that it calls whole is whole there.
func (r *reader) readState() {
	record := r.open(keys.WithPrefix(keys.TableState(r.rangeID, r.table.ID)))
	if record == nil || !r.holds(record, record.First()) {
		return
	}
	if value, ok := r.value(record); ok {
		r.state.TableState = new(clusterpb.TableState)
		r.err = proto.Unmarshal(value, r.state.TableState)
	}
}

func (r *reader) fill(source rows) {
	chunk, selected := r.chunk, entity.Select(r.Select)
	var copies rowCopies
	var looked, lookedAhead, size uint32
	var groups *aggregate.Groups
	if r.Aggregation != nil {
		groups = aggregate.New(r.Aggregation, r.row.Rules)
		defer func() { chunk.Groups = groups.Proto() }()
	}
	for orderKey, row := range source {
		full := !r.Count && (len(chunk.Rows) >= int(r.MaxRows) || size >= r.MaxBytes)
		spent := !r.spend(stepWork) || looked > 0 && !r.inSorted && (r.late || r.MaxLooked > 0 && looked >= r.MaxLooked)
		matches := !spent && row != nil && (r.inSorted || r.matches(row))
		if spent || full && (matches || lookedAhead == lookahead) {
			chunk.Next = bytes.Clone(orderKey)
			break
		}
		if row != nil {
			chunk.Looked++
		}
		switch looked++; {
		case full:
			lookedAhead++
		case !matches:
		case r.Count:
			if chunk.Count++; groups != nil {
				if r.spend((1 + len(r.Aggregation.Columns)) * len(row.Value) / readsPerWrite); !groups.Add(row) {
					return
				}
			}
		default:
			found := copies.of(row, selected)
			if r.Order != nil || r.Past.GetChanges() {
				found.OrderKey = bytes.Clone(orderKey)
			}
			chunk.Rows, size = append(chunk.Rows, found), size+uint32(len(found.Position)+len(found.Value)+len(found.OrderKey))
			if r.spend(len(found.Value)); r.row.Rules.IgnoreCase {
				// Each property is then compared with each name.
				r.spend(len(selected) * len(row.Value))
			}
		}
	}
}

// scanned yields every entity at some positions.
func (r *reader) scanned(positions keys.Spans) rows {
	return func(yield func([]byte, *entity.Row) bool) {
		for c := range r.merge(r.Span, r.table.Locate(positions)) {
			var ok bool
			r.row.Position = c.position
			if r.row.Value, ok = r.valueOf(c); !ok || !r.spend(len(r.row.Value)/readsPerWrite) || !yield(c.position, &r.row) {
				return
			}
		}
	}
}

// fetch returns the entity at a position, or nil if it is not among the keys to read.
func (r *reader) fetch(position []byte) *entity.Row {
	key := r.table.Key(position)
	r.spend(seekWork)
	// This seek, unlike SeekGE, uses the Bloom filters.
	if r.lookups == nil || !r.Span.Contains(key) || !r.holds(r.lookups, r.lookups.SeekPrefixGE(key)) {
		return nil
	}
	var ok bool
	r.row.Position = key[keys.PrefixSize:]
	if r.row.Value, ok = r.value(r.lookups); !ok {
		return nil
	}
	r.spend(len(r.row.Value) / readsPerWrite)
	return &r.row
}

const maxCopiesBytes = 128 << 10

// rowCopies copies rows out of the store into a few large allocations, each twice the last.
type rowCopies struct{ block, projected []byte }

func (c *rowCopies) of(row *entity.Row, selected entity.Selection) *clusterpb.ScanResponse_Row {
	value := row.Value
	// Room for the whole row would be held for as long as the few properties that are wanted of it.
	if selected != nil {
		c.projected = row.AppendProjection(c.projected[:0], selected)
		value = c.projected
	}
	if needed := len(row.Position) + len(value); needed > cap(c.block)-len(c.block) {
		c.block = make([]byte, 0, max(needed, min(2*cap(c.block), maxCopiesBytes)))
	}
	start, middle := len(c.block), len(c.block)+len(row.Position)
	c.block = append(append(c.block, row.Position...), value...)
	return &clusterpb.ScanResponse_Row{Position: c.block[start:middle], Value: c.block[middle:]}
}
