package clusterpb

import (
	"bytes"
	"errors"
)

// ErrMerged is the error of a call to a range that no longer exists.
var ErrMerged = errors.New("the range has merged into another")

// Supersedes reports whether this descriptor proves that another's range has merged away: a range keeps its first key for life.
func (d *RangeDescriptor) Supersedes(other *RangeDescriptor) bool {
	start := other.GetSpan().GetStart()
	return d.Id != other.Id && d.Generation > other.Generation &&
		bytes.Compare(d.GetSpan().GetStart(), start) <= 0 && bytes.Compare(start, d.GetSpan().GetEnd()) < 0
}

// At returns a step of the same merge.
func (m *Merge) At(step Merge_Step) *Merge {
	return &Merge{Step: step, LeftId: m.LeftId, LeftGeneration: m.LeftGeneration, RightId: m.RightId, RightGeneration: m.RightGeneration}
}

// Command returns the command that takes the step.
func (m *Merge) Command() *Command { return &Command{Kind: &Command_Merge{Merge: m}} }

// IsAt reports whether the last step that a range has taken is the given one of the given merge.
func (s *RangeState) IsAt(step Merge_Step, of *Merge) bool {
	m := s.GetMerge()
	return m.GetStep() == step && m.LeftId == of.LeftId && m.LeftGeneration == of.LeftGeneration &&
		m.RightId == of.RightId && m.RightGeneration == of.RightGeneration
}

// IsFrozen reports whether the range is waiting to be absorbed, and may have been.
func (s *RangeState) IsFrozen() bool { return s.GetMerge().GetStep() == Merge_STEP_FREEZE }
