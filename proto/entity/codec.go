package entity

import (
	"encoding/binary"
	"errors"
	"unsafe"

	"trestle/proto/keys"
)

// A stored value is a Timestamp (8 bytes, big-endian) and then each property as
//
//	type (1 byte) · name length (uvarint) · name · value length (uvarint) · value
//
// A value is stored as its bytes or as a zig-zag varint, as its row in types says.
// Every value has a length so that a reader can skip those that it doesn't need.
const timestampSize = 8

// ErrCorrupt means that stored bytes are not an entity.
var ErrCorrupt = errors.New("corrupt entity")

// EncodeProperties returns the stored form of properties.
func EncodeProperties(properties []Property) []byte {
	size := 0
	for _, p := range properties {
		size += len(p.Name) + len(p.Value.bytes) + 16
	}
	encoded := make([]byte, 0, size)
	for _, p := range properties {
		encoded = appendField(append(encoded, byte(p.Value.typ)), p.Name)
		if types[p.Value.typ].isBytes {
			encoded = appendField(encoded, p.Value.bytes)
		} else {
			var number [binary.MaxVarintLen64]byte
			encoded = appendField(encoded, binary.AppendVarint(number[:0], p.Value.number))
		}
	}
	return encoded
}

func appendField[T string | []byte](dst []byte, field T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(field))), field...)
}

// rawProperty is a property that still lies in its stored bytes.
type rawProperty struct {
	typ         Type
	name, value []byte
}

func cutProperty(encoded []byte) (p rawProperty, rest []byte, err error) {
	p.typ = Type(encoded[0])
	if p.typ < TypeString || int(p.typ) >= len(types) {
		return p, nil, ErrCorrupt
	}
	if p.name, rest, err = cutField(encoded[1:]); err != nil {
		return p, nil, err
	}
	p.value, rest, err = cutField(rest)
	return p, rest, err
}

func cutField(encoded []byte) (field, rest []byte, err error) {
	length, n := binary.Uvarint(encoded)
	if n <= 0 || length > uint64(len(encoded)-n) {
		return nil, nil, ErrCorrupt
	}
	return encoded[n:][:length], encoded[n:][length:], nil
}

func (p rawProperty) decode() Value {
	if types[p.typ].isBytes {
		return Value{typ: p.typ, bytes: asText(p.value)}
	}
	number, _ := binary.Varint(p.value)
	return Value{typ: p.typ, number: number}
}

// DecodeProperties undoes EncodeProperties. Names and values are slices of the input, which must not change while they are in use.
func DecodeProperties(encoded []byte) ([]Property, error) {
	var room [16]Property
	properties := room[:0]
	for rest := encoded; len(rest) > 0; {
		var p rawProperty
		var err error
		if p, rest, err = cutProperty(rest); err != nil {
			return nil, err
		}
		properties = append(properties, Property{asText(p.name), p.decode()})
	}
	return append([]Property(nil), properties...), nil
}

func asText(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// ValueSize returns the size of the stored value that has the given encoded properties.
func ValueSize(properties []byte) int { return timestampSize + len(properties) }

// AppendValue joins a Timestamp and encoded properties into a stored value.
func AppendValue(dst []byte, timestamp Ticks, properties []byte) []byte {
	return append(binary.BigEndian.AppendUint64(dst, uint64(timestamp)), properties...)
}

// Row is an entity in its stored form, which can be filtered and projected without being decoded.
// What its methods return shares its memory, so a row of an iterator must be copied before anything from it is kept.
type Row struct {
	Position, Value []byte
	Rules           Rules
}

// Timestamp returns the time of the row's last write.
func (r *Row) Timestamp() Ticks { return Ticks(binary.BigEndian.Uint64(r.Value)) }

// Decode returns the row as an entity.
func (r *Row) Decode() (Entity, error) {
	partitionKey, rowKey, err := keys.PeekPosition(r.Position)
	if err != nil || len(r.Value) < timestampSize {
		return Entity{}, ErrCorrupt
	}
	properties, err := DecodeProperties(r.Value[timestampSize:])
	return Entity{asText(partitionKey), asText(rowKey), r.Timestamp(), properties, r.Rules}, err
}

// Lookup returns the named property, which may be a system property under its Canonical name.
// The store checksums what it holds, so a row that can't be read is a bug, and Lookup panics.
func (r *Row) Lookup(name string) (Value, bool) {
	switch name {
	case PartitionKey, RowKey:
		partitionKey, rowKey, err := keys.PeekPosition(r.Position)
		if err != nil {
			panic(err)
		}
		return (&Entity{PartitionKey: asText(partitionKey), RowKey: asText(rowKey)}).Lookup(name)
	case Timestamp:
		return DateTime(r.Timestamp()), true
	}
	for p := range r.properties {
		if r.Rules.SameName(asText(p.name), name) {
			return p.decode(), true
		}
	}
	return Value{}, false
}

// Selection is a set of names. nil stands for all.
type Selection map[string]bool

// Select returns the set of some names, or nil if there are none. It leaves out the keys and the Timestamp, which every row has.
func Select(names []string) Selection {
	if len(names) == 0 {
		return nil
	}
	set := make(Selection, len(names))
	for _, name := range names {
		if name != PartitionKey && name != RowKey && name != Timestamp {
			set[name] = true
		}
	}
	return set
}

func (s Selection) has(name string, rules Rules) bool {
	if s[name] || !rules.IgnoreCase {
		return s[name]
	}
	for selected := range s {
		if rules.SameName(selected, name) {
			return true
		}
	}
	return false
}

// AppendProjection appends the row's value with only the named properties, or all if names is nil.
func (r *Row) AppendProjection(dst []byte, names Selection) []byte {
	if names == nil {
		return append(dst, r.Value...)
	}
	if dst = append(dst, r.Value[:timestampSize]...); len(names) == 0 {
		return dst
	}
	for p := range r.properties {
		if names.has(asText(p.name), r.Rules) {
			dst = appendField(appendField(append(dst, byte(p.typ)), p.name), p.value)
		}
	}
	return dst
}

func (r *Row) properties(yield func(rawProperty) bool) {
	for encoded := r.Value[timestampSize:]; len(encoded) > 0; {
		p, rest, err := cutProperty(encoded)
		if err != nil {
			panic(err)
		}
		if !yield(p) {
			return
		}
		encoded = rest
	}
}
