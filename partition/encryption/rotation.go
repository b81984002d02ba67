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

// Use has new files encrypted with the first of these keys. It changes nothing if they lack one that is needed:
// a key file that has been replaced by mistake must not become the only way to the data.
func (f *FS) Use(keys *Keys) error {
	f.changing.Lock()
	defer f.changing.Unlock()
	next := &State{keys, f.State().Needed}
	if err := keys.Check(next.Needed...); err != nil {
		return err
	}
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
	return nil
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
