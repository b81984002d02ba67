package filter

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"trestle/test/must"
)

// spellings makes a filter in its plain form, and again with needless parentheses and comparisons with Booleans.
type spellings struct{ *rand.Rand }

func (s spellings) pick(choices ...string) string { return choices[s.IntN(len(choices))] }

func (s spellings) wrapped(text string) string {
	count := s.IntN(3)
	return strings.Repeat("(", count) + text + strings.Repeat(")", count)
}

func (s spellings) condition(depth int) (plain, ornate string) {
	switch choice := s.IntN(8); {
	case depth > 0 && choice < 2:
		plain, ornate = s.condition(depth - 1)
		plain, ornate = "not ("+plain+")", s.tested(ornate, false)
	case depth > 0 && choice < 6:
		word := s.pick(" and ", " or ")
		plain, ornate = s.condition(depth - 1)
		plainRight, ornateRight := s.condition(depth - 1)
		plain, ornate = "("+plain+")"+word+"("+plainRight+")", "("+ornate+")"+word+"("+ornateRight+")"
	case choice == 6:
		plain = s.pick("true", "false", "startswith(RowKey,'a')")
		ornate = s.wrapped(plain)
	default:
		sides := []string{s.pick("PartitionKey", "RowKey", "Open"), s.pick("'a'", "3", "true", "false")}
		first, operator := s.IntN(2), s.pick(" eq ", " ne ", " lt ", " ge ")
		plain, ornate = sides[first]+operator+sides[1-first], s.wrapped(sides[first])+operator+s.wrapped(sides[1-first])
	}
	for range s.IntN(3) {
		ornate = s.tested(ornate, true)
	}
	return plain, ornate
}

// tested returns a condition that holds when another has an outcome.
func (s spellings) tested(condition string, outcome bool) string {
	prefix := s.pick("", "not ")
	operator, boolean := s.pick(" eq ", " ne "), "false"
	if (outcome == (prefix == "")) == (operator == " eq ") {
		boolean = "true"
	}
	condition, boolean = "("+condition+")", s.wrapped(boolean)
	return prefix + s.pick(condition+operator+boolean, boolean+operator+condition)
}

func tree(of node) string {
	switch n := of.(type) {
	case negation:
		return "not(" + tree(n.operand) + ")"
	case *junction:
		text := fmt.Sprint(n.decisive, "(")
		for _, operand := range n.operands {
			text += tree(operand) + ","
		}
		return text + ")"
	default:
		return fmt.Sprintf("%#v", n)
	}
}

// Matches, bounds and the choice of indexes all follow from the tree.
func TestOrnateFiltersParseAsTheirPlainForms(t *testing.T) {
	s := spellings{rand.New(rand.NewPCG(5, 6))}
	for range 3000 {
		plain, ornate := s.condition(3)
		if tree(mustParse(t, plain).root) != tree(mustParse(t, ornate).root) {
			t.Fatalf("%s\nis not read as\n%s", ornate, plain)
		}
	}
}

func TestAChainOfTestsAddsNoDepth(t *testing.T) {
	text := "A lt 3" + strings.Repeat(" eq false", 2*MaxDepth)
	must.Equal(t, tree(mustParse(t, text).root), tree(mustParse(t, "A lt 3").root))
}
