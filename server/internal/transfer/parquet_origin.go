package transfer

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"iter"
	"math"
	"strings"
	"time"

	"github.com/parquet-go/parquet-go"
)

// This file reads what pandas and Arrow's writers say only in a file's metadata.

// rangeIndex is an index of pandas that has a name and even steps. No column holds it.
type rangeIndex struct {
	Name              string
	Start, Stop, Step int64
}

// rangeIndexOf returns nil if there is none, or if it is left over from before the rows were filtered.
func rangeIndexOf(file *parquet.File) *rangeIndex {
	text, _ := file.Lookup("pandas")
	var described struct {
		Indexes []rangeIndex `json:"index_columns"`
	}
	if json.Unmarshal([]byte(text), &described) != nil || len(described.Indexes) != 1 {
		return nil
	}
	index := &described.Indexes[0]
	if index.Name == "" || file.Root().Column(index.Name) != nil || math.Ceil(float64(index.Stop-index.Start)/float64(index.Step)) != float64(file.NumRows()) {
		return nil
	}
	return index
}

// arrowType is what a column of plain numbers or bytes stands for: a duration in some unit, or else what cannot be read.
type arrowType struct {
	unit    time.Duration
	refused error
}

// These are the places of fields, and the numbers of types, in Arrow's Message.fbs and Schema.fbs.
const (
	messageHeader, schemaFields                     = 2, 1
	fieldName, fieldTypeTag, fieldType, fieldExtras = 0, 2, 3, 6
	arrowInt, arrowDuration                         = 2, 18
)

var arrowUnits = [...]time.Duration{time.Second, time.Millisecond, time.Microsecond, time.Nanosecond}

// arrowTypesOf goes by columns' names. It panics if the schema is damaged.
func arrowTypesOf(file *parquet.File) map[string]arrowType {
	text, _ := file.Lookup("ARROW:schema")
	message, err := base64.StdEncoding.DecodeString(text)
	if err != nil || len(message) == 0 {
		return nil
	}
	// A length comes first, and in all but the oldest files a marker before that.
	root := flatTable{strings.TrimPrefix(string(message), "\xff\xff\xff\xff")[4:], 0}.follow()
	types := map[string]arrowType{}
	for field := range root.child(messageHeader).list(schemaFields) {
		name, typ := field.text(fieldName), field.child(fieldType)
		switch tag := field.small(fieldTypeTag, 0); {
		case tag == arrowDuration:
			types[name] = arrowType{unit: arrowUnits[typ.small(0, 1)]}
		case tag == arrowInt && typ.small(0, 0) > 64:
			types[name] = arrowType{refused: errors.New("no type of property is an integer of 128 bits")}
		}
		for extra := range field.list(fieldExtras) {
			if extra.text(1) == "pandas.period" {
				types[name] = arrowType{refused: errors.New("no type of property is a period of pandas")}
			}
		}
	}
	return types
}

// flatTable is a place in a FlatBuffer.
type flatTable struct {
	data string
	at   int
}

func (t flatTable) int32() int {
	return int(int32(binary.LittleEndian.Uint32([]byte(t.data[t.at:][:4]))))
}

func (t flatTable) follow() flatTable { return flatTable{t.data, t.at + t.int32()} }

func (t flatTable) field(place int) (_ flatTable, present bool) {
	layout := t.data[t.at-t.int32():]
	entry := func(i int) int { return int(binary.LittleEndian.Uint16([]byte(layout[2*i:][:2]))) }
	if 2*(2+place) >= entry(0) || entry(2+place) == 0 {
		return flatTable{}, false
	}
	return flatTable{t.data, t.at + entry(2+place)}, true
}

// small returns a number that is known to be below 256.
func (t flatTable) small(place int, otherwise byte) byte {
	if field, present := t.field(place); present {
		return t.data[field.at]
	}
	return otherwise
}

func (t flatTable) child(place int) flatTable {
	if field, present := t.field(place); present {
		return field.follow()
	}
	// Zeros are an empty text, list or table.
	return flatTable{"\x00\x00\x00\x00", 0}
}

func (t flatTable) text(place int) string {
	text := t.child(place)
	return text.data[text.at+4:][:text.int32()]
}

func (t flatTable) list(place int) iter.Seq[flatTable] {
	return func(yield func(flatTable) bool) {
		list := t.child(place)
		for i := range min(list.int32(), maxColumns) {
			if !yield(flatTable{list.data, list.at + 4 + 4*i}.follow()) {
				return
			}
		}
	}
}
