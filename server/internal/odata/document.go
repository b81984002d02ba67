package odata

import (
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	fastbase64 "github.com/segmentio/asm/base64"

	"trestle/proto/entity"
)

// Document is JSON under construction. Each member is written with a comma after it, and Close takes the last comma back.
type Document []byte

// Close ends an object or an array with its bracket.
func (d Document) Close(bracket byte) Document {
	if last := len(d) - 1; d[last] == ',' {
		d = d[:last]
	}
	return append(d, bracket)
}

// Name starts a member. The caller appends its value and a comma.
func (d Document) Name(name string) Document { return append(appendString(d, name), ':') }

// Text adds a member that is a string.
func (d Document) Text(name, value string) Document {
	return append(appendString(d.Name(name), value), ',')
}

// Time adds a member that is an instant.
func (d Document) Time(name string, at entity.Ticks) Document {
	return d.Value(name, entity.DateTime(at))
}

// OpenChange begins a change, as both REST and the command line give it. The caller adds "old" and "new", and closes it.
func (d Document) OpenChange(cursor string, at entity.Ticks, kind, partitionKey, rowKey, credential string) Document {
	if d = append(d, '{'); cursor != "" {
		d = d.Text("cursor", cursor)
	}
	d = d.Time("time", at).Text("kind", kind).Text("partition_key", partitionKey).Text("row_key", rowKey)
	if credential != "" {
		d = d.Text("credential", credential)
	}
	return d
}

// Annotation adds the member that gives a property's type.
func (d Document) Annotation(name string, typ entity.Type) Document {
	d = appendString(d, name)
	d = append(d[:len(d)-1], TypeSuffix+`":"`...)
	return append(append(d, typ.String()...), `",`...)
}

// Value adds a property in the JSON form of its type, without an annotation.
func (d Document) Value(name string, v entity.Value) Document {
	switch typ := v.Type(); {
	case typ == entity.TypeString:
		return d.Text(name, v.Text())
	case typ == entity.TypeBinary:
		return append(appendBase64(append(d.Name(name), '"'), v.Bytes()), `",`...)
	case typ.Is(entity.Quoted) || typ.IsFloat() && !v.IsFiniteFloat():
		return append(v.AppendTo(append(d.Name(name), '"')), `",`...)
	default:
		return append(v.AppendTo(d.Name(name)), ',')
	}
}

func appendString(dst []byte, text string) []byte {
	// AppendQuote fails only for invalid UTF-8, which it replaces. Stored text has none.
	dst, _ = jsontext.AppendQuote(dst, text)
	return dst
}

// appendBase64 uses vector instructions where there are any. Without them, base64 is a fifth of the work on a page of binaries.
func appendBase64(dst, data []byte) []byte {
	start, size := len(dst), fastbase64.StdEncoding.EncodedLen(len(data))
	dst = slices.Grow(dst, size)[:start+size]
	fastbase64.StdEncoding.Encode(dst[start:], data)
	return dst
}
