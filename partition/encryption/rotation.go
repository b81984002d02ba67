package encryption

import "slices"

// State is an FS's keys at one moment. It never changes.
type State struct {
	Keys *Keys
	// Needed has the id of every key that a file may be under, and Plain if any may be plain.
	Needed []string
}

var withoutEncryption = &State{Needed: []string{Plain}}

// Settled reports whether every file is under the first key.
func (s *State) Settled() bool { return len(s.Needed) == 1 }

// State returns the keys in use. If f is nil there are none.
func (f *FS) State() *State {
	if f == nil {
		return withoutEncryption
	}
	return f.state.Load()
}

// Use has new files encrypted with the first of these keys. It returns a KeyError if they lack one that is needed.
//
// It then changes nothing if the first is new: a key file that has been replaced by mistake must not become the only way
// to the data. But if it has the first already, a rotation has been undone. The lacking key may by now be only in memory,
// so that is kept, and the files move away from it.
func (f *FS) Use(keys *Keys) error {
	f.changing.Lock()
	defer f.changing.Unlock()
	last := f.State()
	lacking := keys.Check(last.Needed...)
	if lacking != nil {
		if !slices.Contains(last.Keys.IDs(), keys.First()) {
			return lacking
		}
		keys = keys.followedBy(last.Keys)
	}
	if slices.Equal(keys.IDs(), last.Keys.IDs()) {
		return lacking
	}
	next := &State{keys, last.Needed}
	if !slices.Contains(next.Needed, keys.First()) {
		next.Needed = slices.Concat(next.Needed, []string{keys.First()})
		if err := f.record(next.Needed); err != nil {
			return err
		}
	}
	// A file that is being made under the old key gets its name first, so that any later listing has it.
	f.names.Lock()
	defer f.names.Unlock()
	f.state.Store(next)
	return lacking
}

// Settle is told that every file has been found under the first key since the FS had a State, and that this is durable.
// It reports whether the other keys are now done with, as they are unless the keys have changed again.
func (f *FS) Settle(since *State) (bool, error) {
	f.changing.Lock()
	defer f.changing.Unlock()
	if f.State() != since {
		return false, nil
	}
	next := &State{since.Keys, []string{since.Keys.First()}}
	if err := f.record(next.Needed); err != nil {
		return false, err
	}
	f.state.Store(next)
	return true, nil
}
