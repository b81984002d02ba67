package history

import (
	"fmt"
	"math"
	"time"

	"github.com/anishathalye/porcupine"
)

// LeaseOp is a request for one row that expires: an insert, a renewal, or a read.
type LeaseOp struct {
	Call, Return time.Duration
	// Write is 0 for a read. IfMatch is 0 for an insert.
	Write, IfMatch WriteID
	// A write's row expires at Until, or else Lifetime after the write took effect.
	Until, Lifetime time.Duration
	// Outcome is OK or Missing for a read. Saw is the write that it found, or 0 if it only counted the row.
	Outcome Outcome
	Saw     WriteID
	Note    string
}

func (op LeaseOp) String() string {
	return fmt.Sprintf("%v-%v write %d if %d until %v+%v: %s, saw %d (%s)\n",
		op.Call, op.Return, op.Write, op.IfMatch, op.Until, op.Lifetime, op.Outcome, op.Saw, op.Note)
}

// AnyTime is the slack for a history during which clocks were wrong. The row may then expire at any moment, but only once.
const AnyTime time.Duration = math.MaxInt64 / 4

// lease is the row, which expires between two times. Its write is 0 once anyone has found it gone.
type lease struct {
	write            WriteID
	earliest, latest time.Duration
}

// CheckLease returns nil only if some order of the operations explains every answer, with each version of the row
// expiring for good, and within slack of its time.
func CheckLease(ops []LeaseOp, slack, timeout time.Duration) error {
	var list []porcupine.Operation
	for _, op := range ops {
		if op.Outcome == Unknown {
			op.Return = AnyTime
		}
		if op.Outcome != Refused && (op.Outcome != Unknown || op.Write != 0) {
			list = append(list, porcupine.Operation{Input: op, Call: int64(op.Call), Return: int64(op.Return)})
		}
	}
	return verdictOf(porcupine.CheckOperationsTimeout(porcupine.Model{
		Init: func() any { return lease{} },
		Step: func(before, input, _ any) (bool, any) { return before.(lease).step(input.(LeaseOp), slack) },
	}, list, timeout))
}

func (l lease) step(op LeaseOp, slack time.Duration) (possible bool, next lease) {
	mayBeGone := l.write == 0 || op.Return+slack >= l.earliest
	mayBeThere := l.write != 0 && op.Call-slack <= l.latest
	switch {
	case op.Outcome == Missing:
		return mayBeGone, lease{}
	case op.Outcome == Exists:
		return mayBeThere, l
	case op.Outcome == Mismatch:
		return mayBeThere && l.write != op.IfMatch, l
	case op.Write == 0:
		return op.Outcome == OK && mayBeThere && (op.Saw == 0 || op.Saw == l.write), l
	case op.IfMatch == 0 && !mayBeGone, op.IfMatch != 0 && (!mayBeThere || l.write != op.IfMatch):
		return op.Outcome == Unknown, l
	case op.Lifetime != 0:
		next = lease{op.Write, op.Call + op.Lifetime, op.Return + op.Lifetime}
	default:
		next = lease{op.Write, op.Until, op.Until}
	}
	return op.Outcome == OK || op.Outcome == Unknown, next
}
