package backup

import (
	"encoding/binary"
	"errors"

	"trestle/proto/entity"
)

// A part's rows, an index, a journal's segment and a sorter's block are all sequences of pairs:
//
//	length (uvarint) · key · length (uvarint) · value
//
// An empty value says that the key has been deleted.

var errHalfPair = errors.New("it ends in the middle of a row")

func appendPair(pairs, key, value []byte) []byte {
	return entity.AppendRow(pairs, entity.Row{Position: key, Value: value})
}

func cutPair(pairs []byte) (key, value, rest []byte, err error) {
	var fields [2][]byte
	for i := range fields {
		length, n := binary.Uvarint(pairs)
		if n <= 0 || length > uint64(len(pairs)-n) {
			return nil, nil, nil, errHalfPair
		}
		fields[i], pairs = pairs[n:n+int(length)], pairs[n+int(length):]
	}
	return fields[0], fields[1], pairs, nil
}

func eachPair(pairs []byte, visit func(key, value []byte) error) error {
	for len(pairs) > 0 {
		key, value, rest, err := cutPair(pairs)
		if err == nil {
			err = visit(key, value)
		}
		if pairs = rest; err != nil {
			return err
		}
	}
	return nil
}
