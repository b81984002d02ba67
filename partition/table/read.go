package table

import (
	"bytes"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/entity"
	"trestle/partition/filter"
	"trestle/partition/keys"
	"trestle/partition/records"
	"trestle/proto/clusterpb"
)

// Get reads one entity.
func Get(store pebble.Reader, req *clusterpb.GetRequest) (*clusterpb.GetResponse, error) {
	value, found, err := records.Bytes(store, req.Key)
	if found && len(req.Select) > 0 {
		value = (&entity.Row{Value: value}).AppendProjection(nil, nameSet(req.Select))
	}
	return &clusterpb.GetResponse{Value: value}, err
}

func nameSet(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}

const (
	// A full chunk reads on this far for the next match, so that a query's last page seldom has a token.
	lookahead = 1000
	// How many rows are read between calls of expired.
	rowsPerClockCheck = 256
)

// Scan reads the next chunk of a query from one view of the keys in span.
// It reads at least one row if there is one, and stops soon after expired turns true.
func Scan(store pebble.Reader, span keys.Span, req *clusterpb.ScanRequest, match *filter.Filter, expired func() bool) (*clusterpb.ScanResponse, error) {
	positions := make(keys.Spans, len(req.Positions))
	for i, position := range req.Positions {
		positions[i] = keys.SpanOf(position)
	}
	rows, err := mergeSlots(store, span, keys.TableOf(req.Table).Locate(positions))
	if err != nil {
		return nil, err
	}

	chunk, selected := &clusterpb.ScanResponse{End: span.End}, nameSet(req.Select)
	var copies rowCopies
	size, lookedAhead := 0, 0
	for row := rows.current(); row != nil; row = rows.next() {
		full := len(chunk.Rows) >= int(req.MaxRows) || size >= int(req.MaxBytes)
		spent := chunk.Looked > 0 && (chunk.Looked == req.MaxLooked || chunk.Looked%rowsPerClockCheck == 0 && expired())
		matches := !spent && match.Match(row)
		if spent || full && (matches || lookedAhead == lookahead) {
			chunk.Next = bytes.Clone(row.Position)
			break
		}
		chunk.Looked++
		if full {
			lookedAhead++
		} else if matches {
			found := copies.of(row, selected)
			chunk.Rows, size = append(chunk.Rows, found), size+len(found.Position)+len(found.Value)
		}
	}
	return chunk, errors.Join(rows.err, rows.close())
}

const maxCopiesBytes = 128 << 10

// rowCopies copies rows out of the store into a few large allocations, each twice the last.
type rowCopies struct{ block []byte }

func (c *rowCopies) of(row *entity.Row, selected map[string]bool) *clusterpb.ScanResponse_Row {
	if needed := len(row.Position) + len(row.Value); needed > cap(c.block)-len(c.block) {
		c.block = make([]byte, 0, max(needed, min(2*cap(c.block), maxCopiesBytes)))
	}
	start, middle := len(c.block), len(c.block)+len(row.Position)
	c.block = row.AppendProjection(append(c.block, row.Position...), selected)
	return &clusterpb.ScanResponse_Row{Position: c.block[start:middle], Value: c.block[middle:]}
}
