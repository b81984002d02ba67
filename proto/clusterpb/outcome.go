package clusterpb

// Refused returns the outcome of a command that the range did not carry out.
func Refused(refusal Refusal) *Outcome { return &Outcome{Refusal: refusal} }

// IsFinal reports whether a range has served a request, or would refuse every later try too.
func (r Refusal) IsFinal() bool {
	return r == Refusal_REFUSAL_UNSPECIFIED || r == Refusal_REFUSAL_WRONG_RANGE || r == Refusal_REFUSAL_TABLE_DROPPED
}
