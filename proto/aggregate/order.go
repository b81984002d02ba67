package aggregate

import (
	"bytes"
	"cmp"
	"math"
	"strings"

	"trestle/proto/entity"
	"trestle/proto/keytext"
)

// compare orders values as their sort keys do, and spares the usual types the making of those.
func compare(a, b entity.Value) int {
	switch typ := a.Type(); {
	case typ != b.Type():
	case typ.IsWhole(), typ == entity.TypeDateTime:
		return cmp.Compare(a.Int(), b.Int())
	case typ.IsFloat() && !math.IsNaN(a.Float()) && !math.IsNaN(b.Float()):
		return cmp.Compare(a.Float(), b.Float())
	case typ == entity.TypeString:
		return keytext.CompareText(a.Text(), b.Text())
	}
	var room [2][64]byte
	return bytes.Compare(a.AppendWholeSortKey(room[0][:0]), b.AppendWholeSortKey(room[1][:0]))
}

// compareSpellings chooses between equal values, such as 1 and 1.0, so that the result doesn't depend on which came first.
func compareSpellings(a, b entity.Value) int {
	return cmp.Or(cmp.Compare(a.Type(), b.Type()), strings.Compare(a.Text(), b.Text()))
}
