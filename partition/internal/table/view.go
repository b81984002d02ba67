package table

import (
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/internal/records"
	"trestle/proto/keys"
)

// view is the store at one moment. Its iterators are clones of the first, so they all see the same.
// After an error they find nothing more, and close returns it.
type view struct {
	store pebble.Reader
	gaps  records.Known
	iters []*pebble.Iterator
	// spare is one of iters that is no longer in use. Moving it costs far less than a new one does.
	spare *pebble.Iterator
	err   error
	// inherited, if set, is of an earlier moment, and stands in for the first iterator among inheritedKeys.
	inherited     *pebble.Iterator
	inheritedKeys keys.Span
	// sawLarge is set once a value has been read that a cursor would park on.
	sawLarge bool
}

// open returns nil after an error, or for an empty span.
func (v *view) open(span keys.Span) (opened *pebble.Iterator) {
	var err error
	switch {
	case v.err != nil || span.Empty():
		return nil
	case v.spare != nil:
		opened, v.spare = v.spare, nil
		opened.SetBounds(span.Start, span.End)
		opened.ResetStats() // A Walker goes by them.
		return opened
	case len(v.iters) == 0:
		opened, err = v.store.NewIter(records.Bounds(span))
	case v.isInherited(span):
		opened, err = v.inherited.Clone(pebble.CloneOptions{IterOptions: records.Bounds(span)})
	default:
		opened, err = v.iters[0].Clone(pebble.CloneOptions{IterOptions: records.Bounds(span)})
	}
	if v.err = err; err != nil {
		return nil
	}
	v.iters = append(v.iters, opened)
	return opened
}

// walk is open for reading many keys in a row.
func (v *view) walk(span keys.Span) *records.Walker {
	switch opened := v.open(span); {
	case opened == nil:
		return nil
	case v.isInherited(span):
		return records.Known{}.Walk(opened, span)
	default:
		return v.gaps.Walk(opened, span)
	}
}

func (v *view) isInherited(span keys.Span) bool {
	return v.inherited != nil && v.inheritedKeys.Contains(span.Start)
}

// release gives an iterator up early. It must not be the first.
func (v *view) release(opened *pebble.Iterator) {
	// A spare may be moved to any keys, so it must be of the view's own moment.
	if v.spare == nil && v.inherited == nil {
		v.spare = opened
		return
	}
	v.iters = slices.DeleteFunc(v.iters, func(other *pebble.Iterator) bool { return other == opened })
	if err := opened.Close(); err != nil {
		v.err = err
	}
}

// iterator is a Pebble iterator or a Walker.
type iterator interface {
	ValueAndErr() ([]byte, error)
	Error() error
}

// holds passes on what a move of an iterator returned. The next move would clear any error, so this keeps it.
func (v *view) holds(moved iterator, valid bool) bool {
	if !valid && v.err == nil {
		v.err = moved.Error()
	}
	return valid && v.err == nil
}

func (v *view) value(at iterator) ([]byte, bool) {
	value, err := at.ValueAndErr()
	if err != nil {
		v.err = err
	}
	v.sawLarge = v.sawLarge || len(value) >= parkedValueBytes
	return value, v.err == nil
}

func (v *view) close() error {
	err := v.err
	for _, opened := range v.iters {
		err = errors.Join(err, opened.Close())
	}
	return err
}
