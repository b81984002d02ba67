package consensus

import (
	"fmt"
	"strings"
	"testing"
)

// entriesOf queues proposals, each named by its flow and its place, and returns the entries that they make.
func entriesOf(charges ...charge) string {
	var q proposalQueue
	for i, c := range charges {
		q.add(&proposal{command: fmt.Appendf(nil, "%c%d", 'a'+rune(c.flow), i), charge: c}, true)
	}
	var entries []string
	for q.committers > 0 {
		var names []string
		for _, p := range q.take() {
			names = append(names, string(p.command))
		}
		if names != nil {
			entries = append(entries, strings.Join(names, " "))
		}
	}
	return fmt.Sprint(strings.Join(entries, " | "), ", ", q.bytes+q.cost, " left")
}

func TestFlowsShareEntriesByCost(t *testing.T) {
	half, whole := charge{0, entryCost / 2}, charge{0, entryCost}
	for want, charges := range map[string][]charge{
		"a0 b1 a2, 0 left":        {{0, 100}, {1, 100}, {0, 100}},
		"a0 | a1 | a2, 0 left":    {half, half, half},
		"a0 b3 | a1 | a2, 0 left": {whole, whole, whole, {1, 100}},
		"a0 b2 | a1 a3, 0 left":   {whole, half, {1, 100}, {0, 100}},
		"a0 b1 | b2 | b3, 0 left": {{0, 10 * entryCost}, {1, entryCost / 2}, {1, entryCost / 2}, {1, entryCost / 2}},
		"a0 b2 c3 | a1, 0 left":   {half, half, {1, 100}, {2, 100}},
		"a0 | a1 a2, 0 left":      {whole, {0, 100}, {0, 100}},
	} {
		if got := entriesOf(charges...); got != want {
			t.Errorf("the entries are %q, want %q", got, want)
		}
	}
}
