package keys

import "slices"

// Surroundings returns the index, or the table's slot, that a key or a bound lies in.
func Surroundings(key []byte) Span {
	length := PrefixSize
	if key[0] == rangePrefix {
		length = len(IndexPrefix(0, 0, 0))
	}
	prefix := slices.Clone(key[:min(length, len(key))])
	return Span{prefix, PrefixEnd(prefix)}
}

// PrefixEnd returns the least bound above all that starts with a prefix, whatever follows. It is nil if there is none.
func PrefixEnd(prefix []byte) []byte {
	for i, b := range slices.Backward(prefix) {
		if b != 0xff {
			return After(prefix[:i+1])
		}
	}
	return nil
}

// Successor returns the least key above a key.
func Successor(key []byte) []byte { return slices.Concat(key, []byte{0}) }
