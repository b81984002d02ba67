package odata

import (
	"slices"

	"trestle/proto/entity"
)

// PieceBytes is about how much of a page's JSON is in memory at once. The whole may be many times the page:
// $select has every entity name every property.
const PieceBytes = 256 << 10

// StreamEntities passes the JSON of a page of entities to emit in pieces, each valid only during the call.
func (e *Encoder) StreamEntities(table string, items []entity.Entity, emit func(piece []byte, last bool) error) error {
	d := append(e.open(table, "", 0), `"value":[`...)
	for i := range items {
		if len(d) >= PieceBytes {
			if err := emit(d, false); err != nil {
				return err
			}
			d = d[:0]
		}
		d = append(e.entityMembers(append(d, '{'), table, &items[i]).Close('}'), ',')
		if i == 0 {
			d = slices.Grow(d, min(len(d)*(len(items)-1), PieceBytes+PieceBytes/8))
		}
	}
	return emit(append(d.Close(']'), '}'), true)
}
