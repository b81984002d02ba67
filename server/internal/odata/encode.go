package odata

import (
	"bytes"
	"slices"

	"trestle/proto/entity"
	"trestle/proto/errcode"
)

// Encoder writes the JSON of one answer.
type Encoder struct {
	Level Level
	// Base is the account's URL, without a final slash.
	Base    string
	Account string
	Select  Selection
}

// etag is a faster Text for an ETag, in which only the two quotes need escaping.
func (d Document) etag(timestamp entity.Ticks) Document {
	var room [64]byte
	weak, quoted, _ := bytes.Cut(timestamp.AppendETag(room[:0]), []byte{'"'})
	d = append(append(append(d, `"odata.etag":"`...), weak...), `\"`...)
	return append(append(d, quoted[:len(quoted)-1]...), `\"",`...)
}

const element = "/@Element"

// open begins a document with capacity for the metadata and for room bytes more.
func (e *Encoder) open(set, suffix string, room int) Document {
	d := append(make(Document, 0, 512+room), '{')
	if e.Level == NoMetadata {
		return d
	}
	return d.Text("odata.metadata", e.Base+"/$metadata#"+set+suffix+e.Select.suffix)
}

// Entity returns the JSON of one entity.
func (e *Encoder) Entity(table string, item *entity.Entity) []byte {
	room := 0
	for _, p := range item.Properties {
		room += 2*len(p.Name) + len(p.Value.Text())*4/3 + 32 // About what an annotation and base64 take.
	}
	return e.entityMembers(e.open(table, element, room), table, item).Close('}')
}

// Member adds an entity, as a query gives it, or null.
func (e *Encoder) Member(d Document, name, table string, item *entity.Entity) Document {
	if d = d.Name(name); item == nil {
		return append(d, "null,"...)
	}
	return append(e.entityMembers(append(d, '{'), table, item).Close('}'), ',')
}

// Table returns the JSON of one table.
func (e *Encoder) Table(name string) []byte {
	return e.tableMembers(e.open(tablesName, element, 0), name).Close('}')
}

// Tables returns the JSON of a page of tables.
func (e *Encoder) Tables(names []string) []byte {
	d := append(e.open(tablesName, "", 0), `"value":[`...)
	for _, name := range names {
		d = append(e.tableMembers(append(d, '{'), name).Close('}'), ',')
	}
	return append(d.Close(']'), '}')
}

func (e *Encoder) tableMembers(d Document, name string) Document {
	if e.Level == FullMetadata {
		path := TablePath(name)
		d = d.Text("odata.type", e.Account+"."+tablesName).Text("odata.id", e.Base+"/"+path).Text("odata.editLink", path)
	}
	return d.Text("TableName", name)
}

func (e *Encoder) entityMembers(d Document, table string, item *entity.Entity) Document {
	switch e.Level {
	case NoMetadata:
	case MinimalMetadata:
		d = d.etag(item.Timestamp)
	case FullMetadata:
		path := EntityPath(table, item.PartitionKey, item.RowKey)
		d = d.Text("odata.type", e.Account+"."+table).Text("odata.id", e.Base+"/"+path)
		d = d.etag(item.Timestamp).Text("odata.editLink", path)
	}
	if e.Select.partial {
		for _, name := range e.Select.distinct(item.Rules) {
			if p, ok := item.Find(name); ok {
				d = e.property(d, p.Name, p.Value)
			} else {
				d = append(d.Name(name), "null,"...)
			}
		}
		return d
	}
	d = d.Text(entity.PartitionKey, item.PartitionKey).Text(entity.RowKey, item.RowKey)
	d = e.property(d, entity.Timestamp, entity.DateTime(item.Timestamp))
	for _, p := range item.Properties {
		d = e.property(d, p.Name, p.Value)
	}
	return d
}

// property annotates a value as the level requires. A finite Double needs no annotation, since it is written with a point.
func (e *Encoder) property(d Document, name string, v entity.Value) Document {
	annotated := e.Level != NoMetadata && v.Type().Is(entity.Annotated) && (v.Type() != entity.TypeDouble || !v.IsFiniteFloat())
	if annotated && (name != entity.Timestamp || e.Level == FullMetadata) {
		d = d.Annotation(name, v.Type())
	}
	if v.IsFiniteFloat() {
		return append(appendPointed(d.Name(name), v), ',')
	}
	return d.Value(name, v)
}

// appendPointed writes a float as Azure does: always with a point, and with a capital E.
func appendPointed(dst []byte, v entity.Value) []byte {
	start := len(dst)
	dst = v.AppendTo(dst)
	end := len(dst)
	if exponent := bytes.IndexByte(dst[start:], 'e'); exponent >= 0 {
		end = start + exponent
		dst[end] = 'E'
	}
	if bytes.IndexByte(dst[start:], '.') < 0 {
		return slices.Insert(dst, end, '.', '0')
	}
	return dst
}

// Error returns the JSON of an error, on one line.
func Error(code errcode.Code, message string) []byte {
	d := Document(`{"odata.error":{`).Text("code", string(code))
	d = append(d, `"message":{"lang":"en-US",`...).Text("value", message)
	return append(d.Close('}'), "}}"...)
}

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
