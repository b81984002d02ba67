package transfer

import (
	"errors"
	"fmt"
)

// Limits are for a server that reads a user's file. A zero is no limit. They suffice only for a format that
// [Format.IsText], since the others may unpack to far more than their size before they give a row.
type Limits struct {
	// Rows counts the bad ones too.
	Rows int
	// Bytes is for all the entities. It bounds the temporary files too.
	Bytes int64
}

// ErrOverLimit is the cause when a file is beyond its [Limits].
var ErrOverLimit = errors.New("the file is too large")

func (l Limits) checkRows(rows int) error {
	if l.Rows > 0 && rows > l.Rows {
		return fmt.Errorf("%w: it has more than %d rows", ErrOverLimit, l.Rows)
	}
	return nil
}

func (l Limits) checkBytes(bytes int64) error {
	if l.Bytes > 0 && bytes > l.Bytes {
		return fmt.Errorf("%w: its entities take more than %d MiB", ErrOverLimit, l.Bytes>>20)
	}
	return nil
}
