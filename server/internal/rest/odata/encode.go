package odata

import (
	"bytes"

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

// document is JSON under construction. Each member and element is written with a comma after it,
// and closing an object or array takes the last comma back.
type document []byte

func (d document) closed(bracket byte) document {
	if last := len(d) - 1; d[last] == ',' {
		d = d[:last]
	}
	return append(d, bracket)
}

func (d document) name(name string) document { return append(appendString(d, name), ':') }

func (d document) text(name, value string) document {
	return append(appendString(d.name(name), value), ',')
}

// etag is text for a value that is known to need no escape but for its two quotes.
func (d document) etag(timestamp entity.Ticks) document {
	var room [64]byte
	weak, quoted, _ := bytes.Cut(timestamp.AppendETag(room[:0]), []byte{'"'})
	d = append(append(append(d, `"odata.etag":"`...), weak...), `\"`...)
	return append(append(d, quoted[:len(quoted)-1]...), `\"",`...)
}

func (d document) property(name string, v entity.Value, annotated bool) document {
	if annotated {
		d = appendString(d, name)
		d = append(d[:len(d)-1], typeSuffix+`":"`...)
		d = append(append(d, v.Type().String()...), `",`...)
	}
	return append(appendValue(d.name(name), v), ',')
}

const element = "/@Element"

// open begins a document with room for metadata, and for so many bytes more.
func (e *Encoder) open(set, suffix string, room int) document {
	d := append(make(document, 0, 512+room), '{')
	if e.Level == NoMetadata {
		return d
	}
	return d.text("odata.metadata", e.Base+"/$metadata#"+set+suffix+e.Select.suffix)
}

// Entity returns the JSON of one entity.
func (e *Encoder) Entity(table string, item *entity.Entity) []byte {
	room := 0
	for _, p := range item.Properties {
		room += 2*len(p.Name) + len(p.Value.Text())*4/3 + 32 // About what an annotation and base64 take.
	}
	return e.entityMembers(e.open(table, element, room), table, item).closed('}')
}

// Table returns the JSON of one table.
func (e *Encoder) Table(name string) []byte {
	return e.tableMembers(e.open(tablesName, element, 0), name).closed('}')
}

// Tables returns the JSON of a page of tables.
func (e *Encoder) Tables(names []string) []byte {
	d := append(e.open(tablesName, "", 0), `"value":[`...)
	for _, name := range names {
		d = append(e.tableMembers(append(d, '{'), name).closed('}'), ',')
	}
	return append(d.closed(']'), '}')
}

func (e *Encoder) tableMembers(d document, name string) document {
	if e.Level == FullMetadata {
		path := TablePath(name)
		d = d.text("odata.type", e.Account+"."+tablesName).text("odata.id", e.Base+"/"+path).text("odata.editLink", path)
	}
	return d.text("TableName", name)
}

func (e *Encoder) entityMembers(d document, table string, item *entity.Entity) document {
	switch e.Level {
	case NoMetadata:
	case MinimalMetadata:
		d = d.etag(item.Timestamp)
	case FullMetadata:
		path := EntityPath(table, item.PartitionKey, item.RowKey)
		d = d.text("odata.type", e.Account+"."+table).text("odata.id", e.Base+"/"+path)
		d = d.etag(item.Timestamp).text("odata.editLink", path)
	}
	if e.Select.partial {
		for _, name := range e.Select.distinct(item.Rules) {
			if p, ok := item.Find(name); ok {
				d = e.property(d, p.Name, p.Value)
			} else {
				d = append(d.name(name), "null,"...)
			}
		}
		return d
	}
	d = d.text(entity.PartitionKey, item.PartitionKey).text(entity.RowKey, item.RowKey)
	d = e.property(d, entity.Timestamp, entity.DateTime(item.Timestamp))
	for _, p := range item.Properties {
		d = e.property(d, p.Name, p.Value)
	}
	return d
}

func (e *Encoder) property(d document, name string, value entity.Value) document {
	if name == entity.Timestamp {
		return d.property(name, value, e.Level == FullMetadata)
	}
	return d.property(name, value, e.Level != NoMetadata && needsAnnotation(value))
}

// Error returns the JSON of an error, on one line.
func Error(code errcode.Code, message string) []byte {
	d := document(`{"odata.error":{`).text("code", string(code))
	d = append(d, `"message":{"lang":"en-US",`...).text("value", message)
	return append(d.closed('}'), "}}"...)
}
