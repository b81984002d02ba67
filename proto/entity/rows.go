package entity

import (
	"bytes"

	"trestle/proto/keys"
)

// AppendRow adds a row to a sequence of them, as a backup holds it:
//
//	position length (uvarint) · position · value length (uvarint) · value
func AppendRow(rows []byte, row Row) []byte {
	return appendField(appendField(rows, row.Position), row.Value)
}

// EachRow undoes AppendRow. It trusts nothing, and so visits only rows that a client could have written.
func EachRow(rows []byte, visit func(Row) error) (err error) {
	for len(rows) > 0 {
		var row Row
		if row.Position, rows, err = cutField(rows); err != nil {
			return err
		}
		if row.Value, rows, err = cutField(rows); err != nil {
			return err
		}
		e, err := row.Decode()
		if err != nil {
			return err
		}
		if e.Timestamp < MinTicks || e.Timestamp > MaxTicks || !bytes.Equal(row.Position, keys.Position(e.PartitionKey, e.RowKey)) {
			return ErrCorrupt
		}
		if err := e.Check(); err != nil {
			return err
		}
		if err := visit(row); err != nil {
			return err
		}
	}
	return nil
}

// EncodedProperties returns the row's value without its Timestamp.
func (r *Row) EncodedProperties() []byte { return r.Value[timestampSize:] }
