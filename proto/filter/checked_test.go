package filter

import (
	"testing"

	"trestle/test/must"
)

func TestCheckedTextMayHaveLettersThatThisUnicodeLacks(t *testing.T) {
	const unassigned = "\U000EFF00"
	text := unassigned + "a" + unassigned + "\u00a0eq 1.5m"
	if _, err := Parse(text); err == nil {
		t.Fatal("the letter is known already")
	}
	must.Equal(t, must.Get(ParseChecked(text, false)).Properties(), []string{unassigned + "a" + unassigned})
}
