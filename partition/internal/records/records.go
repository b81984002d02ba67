// Package records reads and writes a Pebble store in the few ways that the state machines share.
package records

import (
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/proto"

	"trestle/proto/keys"
)

// Bytes returns a copy of the value of key.
func Bytes(from pebble.Reader, key []byte) (value []byte, found bool, err error) {
	err = Peek(from, key, func(stored []byte, exists bool) error {
		value, found = slices.Clone(stored), exists
		return nil
	})
	return value, found, err
}

// Peek calls visit with the value of key, if it has one. The value is valid only during the call.
func Peek(from pebble.Reader, key []byte, visit func(value []byte, found bool) error) error {
	value, closer, err := from.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return visit(nil, false)
	}
	if err != nil {
		return err
	}
	return errors.Join(visit(value, true), closer.Close())
}

// Get reads the value of key into message.
func Get(from pebble.Reader, key []byte, message proto.Message) (found bool, err error) {
	value, found, err := Bytes(from, key)
	if !found || err != nil {
		return false, err
	}
	return true, proto.Unmarshal(value, message)
}

// Put makes message the value of key. Replicas write the same bytes for the same message.
func Put(batch *pebble.Batch, key []byte, message proto.Message) error {
	value, err := proto.MarshalOptions{Deterministic: true}.Marshal(message)
	if err != nil {
		return err
	}
	return batch.Set(key, value, nil)
}

// Bounds returns the options for an iterator over span.
func Bounds(span keys.Span) *pebble.IterOptions {
	return &pebble.IterOptions{LowerBound: span.Start, UpperBound: span.End}
}

// ErrStop is what a visit returns to end a walk early. The walk does not return it.
var ErrStop = errors.New("stop the walk")

// Each calls visit for each key in span, in order, from one view. Its arguments are valid only during the call.
func Each(from pebble.Reader, span keys.Span, visit func(key, value []byte) error) error {
	return each(from.NewIter, span, (*pebble.Iterator).First, (*pebble.Iterator).Next, visit)
}

// EachInView is Each, of what an open iterator sees. It leaves that iterator where it is.
func EachInView(view *pebble.Iterator, span keys.Span, visit func(key, value []byte) error) error {
	clone := func(bounds *pebble.IterOptions) (*pebble.Iterator, error) {
		return view.Clone(pebble.CloneOptions{IterOptions: bounds})
	}
	return each(clone, span, (*pebble.Iterator).First, (*pebble.Iterator).Next, visit)
}

// EachBackward is Each from the last key to the first.
func EachBackward(from pebble.Reader, span keys.Span, visit func(key, value []byte) error) error {
	return each(from.NewIter, span, (*pebble.Iterator).Last, (*pebble.Iterator).Prev, visit)
}

func each(open func(*pebble.IterOptions) (*pebble.Iterator, error), span keys.Span, begin, step func(*pebble.Iterator) bool, visit func(key, value []byte) error) error {
	iter, err := open(Bounds(span))
	if err != nil {
		return err
	}
	for valid := begin(iter); valid && err == nil; valid = step(iter) {
		var value []byte
		if value, err = iter.ValueAndErr(); err == nil {
			err = visit(iter.Key(), value)
		}
	}
	if errors.Is(err, ErrStop) {
		err = nil
	}
	return errors.Join(err, iter.Close())
}

// Occupied reports whether there is any key in span.
func Occupied(in pebble.Reader, span keys.Span) (bool, error) {
	if span.Empty() {
		return false, nil
	}
	iter, err := in.NewIter(Bounds(span))
	if err != nil {
		return false, err
	}
	return iter.First(), iter.Close()
}

// Clear deletes the keys in some spans. It leaves no tombstone over nothing, since each one slows later reads.
func Clear(batch *pebble.Batch, spans ...keys.Span) error {
	for _, span := range spans {
		occupied, err := Occupied(batch, span)
		if occupied && err == nil {
			err = batch.DeleteRange(span.Start, span.End, nil)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
