package transfer

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"
)

const (
	defaultRunBytes = 16 << 20
	// recordOverheadBytes is what a key takes in memory besides its text.
	recordOverheadBytes = 48
	runBufferBytes      = 8 << 10
)

// keyLog finds the rows that repeat a key, by an external merge sort: it holds one run of keys, and spills the others.
// A record's text is the two keys around a NUL, which no key has. Its numbers are the row's ordinal and line.
type keyLog struct {
	tempDir  string
	runBytes int

	run     []record
	size    int
	spill   *scratch
	spilled []*runCursor
}

func (l *keyLog) add(r *row, ordinal int) error {
	key := make([]byte, 0, len(r.PartitionKey)+1+len(r.RowKey))
	key = append(append(append(key, r.PartitionKey...), 0), r.RowKey...)
	l.run = append(l.run, record{key, [2]int{ordinal, r.line}})
	if l.size += len(key) + recordOverheadBytes; l.size < l.runBytes {
		return nil
	}
	return l.spillRun()
}

func compareRecords(a, b record) int {
	return cmp.Or(bytes.Compare(a.text, b.text), cmp.Compare(a.numbers[0], b.numbers[0]))
}

func (l *keyLog) spillRun() (err error) {
	if l.spill == nil {
		if l.spill, err = newScratch(l.tempDir); err != nil {
			return err
		}
	}
	slices.SortFunc(l.run, compareRecords)
	start := l.spill.size
	for _, r := range l.run {
		if err := l.spill.put(r); err != nil {
			return err
		}
	}
	written, err := l.spill.since(start)
	l.spilled = append(l.spilled, &runCursor{file: bufio.NewReaderSize(written, runBufferBytes)})
	l.run, l.size = l.run[:0], 0
	return err
}

// repeats calls found with each record whose key an earlier row has, and the line of the first such row.
func (l *keyLog) repeats(found func(repeat record, firstLine int) error) error {
	slices.SortFunc(l.run, compareRecords)
	// The cursors are kept in order. There is only one for each run, so a sorted slice will do.
	var cursors []*runCursor
	advance := func(c *runCursor) error {
		if err := c.advance(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		at, _ := slices.BinarySearchFunc(cursors, c, func(a, b *runCursor) int { return compareRecords(a.record, b.record) })
		cursors = slices.Insert(cursors, at, c)
		return nil
	}
	for _, c := range append(l.spilled, &runCursor{memory: l.run}) {
		if err := advance(c); err != nil {
			return err
		}
	}
	var first record
	for len(cursors) > 0 {
		least := cursors[0]
		if !bytes.Equal(least.text, first.text) {
			first = record{append(first.text[:0], least.text...), least.numbers}
		} else if err := found(least.record, first.numbers[1]); err != nil {
			return err
		}
		cursors = slices.Delete(cursors, 0, 1)
		if err := advance(least); err != nil {
			return err
		}
	}
	return nil
}

// runCursor is at one record of a sorted run, which is in a file or in memory.
type runCursor struct {
	record
	file   *bufio.Reader
	memory []record
}

func (c *runCursor) advance() error {
	if c.file != nil {
		return c.read(c.file)
	}
	if len(c.memory) == 0 {
		return io.EOF
	}
	c.record, c.memory = c.memory[0], c.memory[1:]
	return nil
}

// rowSet has one bit for each row up to the last that is in it.
type rowSet []uint64

func (s *rowSet) add(ordinal int) {
	if missing := ordinal/64 + 1 - len(*s); missing > 0 {
		*s = append(*s, make([]uint64, missing)...)
	}
	(*s)[ordinal/64] |= 1 << (ordinal % 64)
}

func (s rowSet) has(ordinal int) bool {
	return ordinal/64 < len(s) && s[ordinal/64]&(1<<(ordinal%64)) != 0
}
