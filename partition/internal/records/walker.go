package records

import (
	"bytes"

	"github.com/cockroachdb/pebble/v2"

	"trestle/proto/keys"
)

// A Walker looks at the cost of only its first moves. Later ones share a gap's cost with the rows before them.
const watchedMoves = 4

// Walker is an iterator that seeks past known gaps, and reports unknown ones. It keeps to one direction between seeks.
//
// Its span is cut into pieces. An even piece is what lies between two gaps. An odd one is the key that starts a gap,
// whose old versions are part of that gap.
type Walker struct {
	*pebble.Iterator
	known Known
	span  keys.Span
	gaps  []gap
	// piece is the one that the iterator's bounds are set to, or -1.
	piece        int
	moves, steps int
}

// Walk returns a Walker over span. The iterator must be of the view that k came with, and have those bounds.
func (k Known) Walk(iter *pebble.Iterator, span keys.Span) *Walker {
	w := &Walker{Iterator: iter, known: k}
	if w.Within(span); len(w.gaps) == 0 {
		w.piece = 0
	}
	return w
}

// Within gives the Walker another span.
func (w *Walker) Within(span keys.Span) {
	from, to := overlapping(w.known.list, span.Start, span.End)
	w.span, w.gaps, w.piece = span, w.known.list[from:to], -1
}

// Steps returns how many keys, old versions and tombstones the iterator has been on.
func (w *Walker) Steps() int { return int(w.Stats().InternalStats.PointCount) }

// First moves to the least key.
func (w *Walker) First() bool { return w.SeekGE(w.span.Start) }

// SeekGE moves to the least key from the given one on.
func (w *Walker) SeekGE(key []byte) bool {
	passed, _ := overlapping(w.gaps, key, key)
	return w.wentForward(w.forwardFrom(2*passed, key))
}

// Next moves to the next key.
func (w *Walker) Next() bool {
	valid := w.piece%2 == 0 && w.Iterator.Next()
	return w.wentForward(valid || w.Error() == nil && w.forwardFrom(w.piece+1, w.span.Start))
}

// Last moves to the greatest key.
func (w *Walker) Last() bool { return w.wentBack(w.backFrom(2 * len(w.gaps))) }

// Prev moves to the key before.
func (w *Walker) Prev() bool {
	valid := w.piece%2 == 0 && w.Iterator.Prev()
	return w.wentBack(valid || w.Error() == nil && w.backFrom(w.piece-1))
}

func (w *Walker) forwardFrom(piece int, key []byte) bool {
	for ; piece <= 2*len(w.gaps); piece++ {
		if w.enter(piece, key) {
			if valid := w.Iterator.SeekGE(key); valid || w.Error() != nil {
				return valid
			}
		}
	}
	return false
}

func (w *Walker) backFrom(piece int) bool {
	for ; piece >= 0; piece-- {
		if w.enter(piece, nil) {
			// Going backwards, Pebble meets a key's versions oldest first.
			if valid := piece%2 == 0 && w.Iterator.Last() || piece%2 == 1 && w.Iterator.First(); valid || w.Error() != nil {
				return valid
			}
		}
	}
	return false
}

// enter sets the iterator's bounds to a piece, unless that has nothing from the given key on.
func (w *Walker) enter(piece int, from []byte) bool {
	bounds, i := w.span, piece/2
	if piece%2 == 1 {
		bounds = bounds.Intersect(keys.Span{Start: w.gaps[i].start, End: keys.Successor(w.gaps[i].start)})
	} else {
		if i > 0 {
			bounds = bounds.Intersect(keys.Span{Start: w.gaps[i-1].end, End: bounds.End})
		}
		if i < len(w.gaps) {
			bounds = bounds.Intersect(keys.Span{End: w.gaps[i].start})
		}
	}
	if bounds.Empty() || bytes.Compare(from, bounds.End) >= 0 {
		return false
	}
	if piece != w.piece {
		w.piece = piece
		w.SetBounds(bounds.Start, bounds.End)
	}
	return true
}

func (w *Walker) wentForward(valid bool) bool {
	switch {
	case !w.wasCostly():
	case valid:
		w.known.from.hint(bytes.Clone(w.Key()))
	default:
		w.known.from.hint(bytes.Clone(w.span.End))
	}
	return valid
}

func (w *Walker) wentBack(valid bool) bool {
	switch {
	case !w.wasCostly():
	case valid:
		w.known.from.hint(keys.Successor(w.Key()))
	default:
		w.known.from.hint(bytes.Clone(w.span.Start))
	}
	return valid
}

// wasCostly reports whether the last move crossed a gap that is worth knowing.
func (w *Walker) wasCostly() bool {
	if w.moves++; w.moves > watchedMoves || w.known.from == nil {
		return false
	}
	before := w.steps
	if w.steps = w.Steps(); w.steps-before < leastGapSteps {
		return false
	}
	w.known.from.wasted.Add(uint64(w.steps - before))
	return true
}
