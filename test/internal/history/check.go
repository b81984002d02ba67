package history

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	"trestle/test/driver"
)

// The ways in which Check fails.
var (
	ErrNotLinearizable = errors.New("the history is not linearizable")
	ErrAppliedTwice    = errors.New("one write has two ETags")
	ErrUndecided       = errors.New("the checker ran out of time")
)

// Check returns nil only if it finds an order of the operations that explains every answer, and in which
// ETags only rise. The rows must have been missing before them.
func Check(layout Layout, ops []Op, timeout time.Duration) error {
	stamps, err := stampsOf(ops)
	if err != nil {
		return err
	}
	return verdictOf(porcupine.CheckOperationsTimeout(model(layout, stamps), operations(ops), timeout))
}

func verdictOf(result porcupine.CheckResult) error {
	switch result {
	case porcupine.Ok:
		return nil
	case porcupine.Illegal:
		return ErrNotLinearizable
	default:
		return ErrUndecided
	}
}

// Visualize writes a web page that shows how far the checker got.
func Visualize(layout Layout, ops []Op, timeout time.Duration, path string) error {
	stamps, _ := stampsOf(ops) // Check reports the error.
	_, info := porcupine.CheckOperationsVerbose(model(layout, stamps), operations(ops), timeout)
	return porcupine.VisualizePath(model(layout, stamps), info, path)
}

// stampsOf gathers each write's ETag, from its answer and from reads.
func stampsOf(ops []Op) (stamps map[WriteID]time.Time, err error) {
	stamps = make(map[WriteID]time.Time)
	note := func(write WriteID, stamp time.Time) {
		if stamp.IsZero() {
			return
		}
		if known, ok := stamps[write]; !ok {
			stamps[write] = stamp
		} else if !known.Equal(stamp) {
			err = fmt.Errorf("%w: w%d has %v and %v", ErrAppliedTwice, write, known, stamp)
		}
	}
	for _, op := range ops {
		note(op.Write, op.Stamp)
		for _, s := range op.Saw {
			note(s.Found.Write, s.Stamp)
		}
	}
	return stamps, err
}

// operations leaves out what had no effect and showed nothing. A write in doubt returns after all else,
// so that the checker can put it last if it never happened.
func operations(ops []Op) (list []porcupine.Operation) {
	var end time.Duration
	clients := 0
	for _, op := range ops {
		end, clients = max(end, op.Return+1), max(clients, op.Client+1)
	}
	for _, op := range ops {
		switch op.Outcome {
		case Refused:
			continue
		case Unknown:
			// Its client has moved on, so it needs a line of its own in the picture.
			op.Return, op.Client = end, clients
			clients++
		}
		list = append(list, porcupine.Operation{ClientId: op.Client, Input: op, Call: int64(op.Call), Return: int64(op.Return), Metadata: op.Note})
	}
	return list
}

type state struct {
	rows [RowCount]Row
	// lastStamps has the time, in nanoseconds, that each row's next ETag must be after.
	lastStamps [RowCount]int64
}

func model(layout Layout, stamps map[WriteID]time.Time) porcupine.Model {
	return porcupine.Model{
		Init: func() any { return state{} },
		Step: func(before, input, _ any) (bool, any) {
			op := input.(Op)
			return before.(state).step(layout, op, stamps[op.Write])
		},
		DescribeOperation: func(input, _ any) string { return input.(Op).String() },
		DescribeState:     func(s any) string { return fmt.Sprint(s.(state).rows) },
	}
}

func (s state) step(layout Layout, op Op, stamp time.Time) (possible bool, next state) {
	next = s
	if op.Clears {
		clear(next.rows[:layout])
		return op.Outcome == OK || op.Outcome == Unknown, next
	}
	if len(op.Changes) == 0 {
		return !slices.ContainsFunc(op.Saw, func(seen Sighting) bool { return seen.Found != s.rows[seen.Row] }), s
	}
	if first := slices.IndexFunc(op.Changes, func(c Change) bool { return c.check(s.rows[c.Row]) != OK }); first >= 0 {
		blamed := op.Changes[op.Culprit]
		explained := op.Outcome != OK && op.Outcome == blamed.check(s.rows[blamed.Row]) && (op.Transaction || op.Culprit == first)
		return explained || op.Outcome == Unknown, s
	}
	for _, change := range op.Changes {
		if !change.Kind.Writes() {
			continue
		}
		if next.rows[change.Row] = change.apply(s.rows[change.Row], op.Write); stamp.IsZero() {
			continue
		}
		if stamp.UnixNano() <= s.lastStamps[change.Row] {
			return false, s
		}
		// A transaction may take its time from another range, so then ETags rise only row by row.
		for row := range RowCount {
			if row == change.Row || layout == OnePartition {
				next.lastStamps[row] = stamp.UnixNano()
			}
		}
	}
	return op.Outcome == OK || op.Outcome == Unknown, next
}

func (c Change) check(row Row) Outcome {
	switch exists := row.Write != 0; {
	case (c.Kind == driver.Insert || c.Kind == driver.CheckAbsent) && exists:
		return Exists
	case c.Kind.Conditional() && !exists:
		return Missing
	case c.Kind.Conditional() && c.IfMatch != 0 && c.IfMatch != row.Write:
		return Mismatch
	default:
		return OK
	}
}

// Replaces reports whether the change sets a row's Base.
func (c Change) Replaces() bool {
	return c.Kind == driver.Insert || c.Kind == driver.Replace || c.Kind == driver.InsertOrReplace
}

func (c Change) apply(row Row, write WriteID) Row {
	switch {
	case c.Kind == driver.Delete:
		return Row{}
	case c.Replaces():
		return Row{Write: write, Base: write}
	default:
		return Row{Write: write, Base: row.Base}
	}
}
