package transfer

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"trestle/client"
	"trestle/proto/entity"
	"trestle/server/internal/sdkvalue"
)

// csvTable gives each property two columns, in the order in which the properties are first seen.
type csvTable struct {
	separator byte
	header    []byte
	indexes   map[string]int
	// values has one entity's properties, by their index in the header.
	values []*client.Property
}

// mostCSVProperties leaves room for the keys and Timestamp.
const mostCSVProperties = (maxColumns - 3) / 2

func writeCSV(out *bufio.Writer, entities Entities, separator byte, tempDir string) error {
	rows, err := newScratch(tempDir)
	if err != nil {
		return err
	}
	defer rows.discard()
	header := strings.Join([]string{partitionKey, rowKey, timestamp}, string(separator))
	t := &csvTable{separator: separator, header: []byte(header), indexes: map[string]int{}}
	var row record
	for e, err := range entities {
		if err != nil {
			return err
		}
		if row.text, err = t.appendRow(row.text[:0], e); err != nil {
			return err
		}
		row.numbers[0] = len(t.values)
		if err := rows.put(row); err != nil {
			return err
		}
	}
	return t.finish(out, rows)
}

func (t *csvTable) appendRow(dst []byte, e client.Entity) ([]byte, error) {
	clear(t.values)
	for i, p := range e.Properties {
		index, known := t.indexes[p.Name]
		if !known {
			if index = len(t.values); index == mostCSVProperties {
				return nil, fmt.Errorf("the entities have more than %d different properties, which is too wide for a CSV: use JSON Lines", index)
			}
			t.indexes[strings.Clone(p.Name)], t.values = index, append(t.values, nil)
			t.header = appendCell(append(t.header, t.separator), p.Name)
			t.header = appendCell(append(t.header, t.separator), p.Name+csvTypeSuffix)
		}
		t.values[index] = &e.Properties[i]
	}
	dst = append(appendCell(dst, e.PartitionKey), t.separator)
	dst = append(appendCell(dst, e.RowKey), t.separator)
	dst = entity.TicksOf(e.Timestamp).Append(dst)
	var room [64]byte
	for _, p := range t.values {
		if p == nil {
			dst = append(dst, t.separator, t.separator)
			continue
		}
		value, err := sdkvalue.Stored(*p)
		if err != nil {
			return nil, err
		}
		dst = appendCell(append(dst, t.separator), string(value.AppendTo(room[:0])))
		dst = append(append(dst, t.separator), value.Type().Name()...)
	}
	return dst, nil
}

// appendCell also quotes the separators that a spreadsheet might be set to split on, and what could pass for a byte-order mark.
func appendCell(dst []byte, text string) []byte {
	text = guard(text)
	if !strings.ContainsAny(text, ",;\t\"\r\n") && strings.Trim(text, " ") == text && !strings.HasPrefix(text, byteOrderMark) {
		return append(dst, text...)
	}
	return append(append(append(dst, '"'), strings.ReplaceAll(text, `"`, `""`)...), '"')
}

// finish writes the header, and each row with empty cells for the properties that were seen after it.
func (t *csvTable) finish(out *bufio.Writer, rows *scratch) error {
	written, err := rows.since(0)
	if err != nil {
		return err
	}
	from := bufio.NewReaderSize(written, bufferBytes)
	padding := append(bytes.Repeat([]byte{t.separator}, 2*len(t.values)), '\n')
	for row := (record{text: t.header, numbers: [2]int{len(t.values)}}); err == nil; err = row.read(from) {
		if _, err := out.Write(append(row.text, padding[2*row.numbers[0]:]...)); err != nil {
			return err
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
