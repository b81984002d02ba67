// Package history decides whether what clients saw of a few rows is linearizable.
//
// Every write has a number of its own, which it stores in its rows. So a read says which write it saw, and a
// condition can be modelled by the write whose ETag it gave, even if that write's own answer was lost.
package history

import (
	"fmt"
	"strings"
	"time"

	"trestle/test/driver"
)

// RowCount is how many rows a history can have. So few keep the clients in each other's way.
const RowCount = 4

// Layout says how many of a history's rows, from the first on, share a partition. Each of the others has its own.
type Layout int

// The layouts.
const (
	OnePartition Layout = RowCount
	Spread       Layout = 2
)

// WriteID numbers a write, from 1.
type WriteID int64

// Row is what a row holds. The zero Row is one that does not exist.
type Row struct {
	// Write is the last write of the row, and Base the last that replaced it whole, if any.
	Write, Base WriteID
}

// Change is what a write does to one row.
type Change struct {
	Kind driver.Kind
	Row  int
	// IfMatch is the write whose ETag is the condition. With 0, any ETag will do.
	IfMatch WriteID `json:",omitempty"`
}

// Sighting is what a read showed of one row, which may be that it does not exist.
type Sighting struct {
	Row   int
	Found Row
	// Stamp is the time in the row's ETag.
	Stamp time.Time `json:",omitzero"`
}

// Outcome is what a client was told: one of these, or the code of a condition that failed.
type Outcome string

// The outcomes.
const (
	OK Outcome = "ok"
	// Refused is a request that certainly had no effect.
	Refused Outcome = "refused"
	// Unknown is a write that may take effect at any time from its call on, or never.
	Unknown Outcome = "unknown"

	Exists   Outcome = "EntityAlreadyExists"
	Missing  Outcome = "ResourceNotFound"
	Mismatch Outcome = "UpdateConditionNotSatisfied"
)

// Op is one request: a write if it has Changes or Clears, and otherwise a read.
type Op struct {
	Client int
	// Call and Return are times since the run began.
	Call, Return time.Duration
	Outcome      Outcome
	// Note is for whoever reads the history.
	Note string

	Write   WriteID  `json:",omitempty"`
	Changes []Change `json:",omitempty"`
	// Clears is set for a deletion of the first row's whole partition.
	Clears bool `json:",omitempty"`
	// Transaction is set if the changes are checked in no order, so that any which fails may be blamed.
	Transaction bool `json:",omitempty"`
	// Stamp is the time in the ETag that the write was given, if it was.
	Stamp time.Time `json:",omitzero"`
	// Culprit is the index of the change whose condition failed.
	Culprit int `json:",omitempty"`

	Saw []Sighting `json:",omitempty"`
}

func (r Row) String() string {
	if r == (Row{}) {
		return "none"
	}
	return fmt.Sprintf("w%d/w%d", r.Write, r.Base)
}

func (op Op) String() string {
	if op.Clears {
		return fmt.Sprintf("w%d: delete the partition -> %s", op.Write, op.Outcome)
	}
	var parts []string
	for _, s := range op.Saw {
		parts = append(parts, fmt.Sprintf("%d=%v", s.Row, s.Found))
	}
	if len(op.Changes) == 0 {
		return "read " + strings.Join(parts, " ")
	}
	for _, c := range op.Changes {
		part := fmt.Sprintf("%s %d", c.Kind, c.Row)
		if c.IfMatch != 0 {
			part += fmt.Sprintf(" if w%d", c.IfMatch)
		}
		parts = append(parts, part)
	}
	return fmt.Sprintf("w%d: %s -> %s", op.Write, strings.Join(parts, ", "), op.Outcome)
}
