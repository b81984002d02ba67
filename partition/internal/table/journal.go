package table

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
)

// While a reader has a pin on it, a range keeps a journal: what each entity of every table became, and each transaction's outcome, in the order of time.
// It serves a standby and a continuous backup, which need all tables but no old value. So an entry costs one write and
// no read, a reader's cost doesn't grow with the number of tables, and what all readers are done with goes in one tombstone.

func pinJournal(batch *pebble.Batch, state *clusterpb.RangeState, cmd *clusterpb.JournalPin, now int64) (*clusterpb.Outcome, error) {
	pin, latest := FindLease(state.Pins, cmd.Id), nextSharedTime(state, now)
	switch {
	case cmd.Release:
		release(pin)
		return &clusterpb.Outcome{}, nil
	case pin == nil && cmd.Done != 0:
		return errcode.JournalGone().Outcome(), nil
	case pin == nil:
		pin = addLease(&state.Pins, cmd.Id, latest)
	}
	wasOldest := pin == OldestPin(state)
	pin.Since, pin.Lapses = max(pin.Since, min(cmd.Done, state.Closed)), now+cmd.Life
	outcome := &clusterpb.Outcome{Timestamp: max(latest, pin.Since)}
	if !wasOldest {
		return outcome, nil
	}
	return outcome, sweepJournal(batch, state)
}

// OldestPin returns the pin of the reader that is furthest behind, or nil.
func OldestPin(state *clusterpb.RangeState) *clusterpb.Lease {
	if len(state.GetPins()) == 0 {
		return nil
	}
	return slices.MinFunc(state.Pins, func(a, b *clusterpb.Lease) int { return cmp.Compare(a.Since, b.Since) })
}

// endLapsedPins comes after each command.
func endLapsedPins(batch *pebble.Batch, state *clusterpb.RangeState) error {
	if !dropLapsed(&state.Pins, state.Closed) {
		return nil
	}
	return sweepJournal(batch, state)
}

func (m *Machine) appendToJournal(batch *pebble.Batch, state *clusterpb.RangeState, key, after []byte, at keys.Moment) error {
	m.scratch = keys.AppendJournalEntry(m.scratch[:0], state.Range.Span.Start, at, key)
	return batch.Set(m.scratch, after, nil)
}

func sweepJournal(batch *pebble.Batch, state *clusterpb.RangeState) error {
	span, oldest := keys.SpanOf(state.Range.Span), OldestPin(state)
	if oldest == nil {
		return records.Clear(batch, keys.Journal(span))
	}
	iter, err := batch.NewIter(records.Bounds(keys.Journal(span)))
	if err != nil {
		return err
	}
	for section := range sections(iter, span) {
		// This looks from the end, since what earlier sweeps have deleted is at the start.
		if done := (keys.Span{End: keys.JournalAfter(oldest.Since)}).Under(section); iter.SeekLT(done.End) && done.Contains(iter.Key()) {
			err = errors.Join(err, batch.DeleteRange(done.Start, done.End, nil))
		}
	}
	return errors.Join(err, iter.Close())
}

// sections yields the prefix of each section in a span that may have an entry. The loop may move the iterator.
//
// It doesn't look for the first. Until a flush, an iterator steps over each entry that has been swept from that.
func sections(iter *pebble.Iterator, span keys.Span) func(yield func([]byte) bool) {
	return func(yield func([]byte) bool) {
		for section := keys.JournalSection(span.Start); yield(section) && iter.Error() == nil && iter.SeekGE(keys.PrefixEnd(section)); {
			section, _ = keys.SplitJournalEntry(bytes.Clone(iter.Key()))
		}
	}
}

// JournalBytes returns about what the journal of a span takes on disk, without what has been swept.
func JournalBytes(store *pebble.DB, span keys.Span) (size uint64, err error) {
	iter, err := store.NewIter(records.Bounds(keys.Journal(span)))
	if err != nil {
		return 0, err
	}
	for section := range sections(iter, span) {
		if iter.SeekGE(section) && bytes.HasPrefix(iter.Key(), section) {
			onDisk, failure := store.EstimateDiskUsage(iter.Key(), keys.PrefixEnd(section))
			size, err = size+onDisk, errors.Join(err, failure)
		}
	}
	return size, errors.Join(err, iter.Close())
}

// ReadJournal merges the sections in a span. Without a time to read up to, it only finds the next entry.
func ReadJournal(store pebble.Reader, span keys.Span, req *clusterpb.JournalRequest) (*clusterpb.JournalResponse, error) {
	v, chunk := &view{store: store}, &clusterpb.JournalResponse{End: span.End}
	wanted := keys.Span{Start: req.From, End: keys.JournalAfter(cmp.Or(req.Through, int64(entity.MaxTicks)))}
	var cursors []*pebble.Iterator
	if all := v.open(keys.Journal(span)); all != nil {
		for section := range sections(all, span) {
			if cursor := v.open(wanted.Under(section)); cursor != nil && v.holds(cursor, cursor.First()) {
				cursors = append(cursors, cursor)
			}
		}
	}
	orderKeyOf := func(cursor *pebble.Iterator) []byte {
		_, orderKey := keys.SplitJournalEntry(cursor.Key())
		return orderKey
	}
	for size := 0; len(cursors) > 0 && v.err == nil; {
		least := slices.MinFunc(cursors, func(a, b *pebble.Iterator) int { return bytes.Compare(orderKeyOf(a), orderKeyOf(b)) })
		orderKey := orderKeyOf(least)
		value, _ := v.value(least) // An error ends the loop.
		if size += len(orderKey) + len(value); size > int(req.MaxBytes) && (len(chunk.Changes) > 0 || !req.Needed) {
			chunk.Next = bytes.Clone(orderKey)
			break
		}
		at, key := keys.SplitChange(orderKey)
		both := slices.Concat(key, value)
		chunk.Changes = append(chunk.Changes, &clusterpb.JournalChange{Moment: uint64(at), Key: both[:len(key):len(key)], Value: both[len(key):]})
		if !v.holds(least, least.Next()) {
			cursors = slices.DeleteFunc(cursors, func(cursor *pebble.Iterator) bool { return cursor == least })
		}
	}
	return chunk, v.close()
}
