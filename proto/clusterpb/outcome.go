package clusterpb

// Refused returns the outcome of a command that the range did not carry out.
func Refused(refusal Refusal) *Outcome { return &Outcome{Refusal: refusal} }
