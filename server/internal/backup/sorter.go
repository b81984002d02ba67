package backup

import (
	"bytes"
	"cmp"
	"container/heap"
	"crypto/cipher"
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"sort"

	"github.com/klauspost/compress/s2"
)

const (
	sortBytes  = 16 << 20
	blockBytes = 128 << 10
	// So many spills of one size are merged into one, which bounds the blocks that a cursor holds.
	spillsAtOnce = 32
)

// sorter is an external merge sort that keeps the last value of each key. What outgrows its memory goes to temporary
// files, under a key that dies with the process, since they may hold the entities of an encrypted backup.
type sorter struct {
	// limit is how many bytes are sorted in memory.
	limit   int
	pairs   []byte
	pending []placed
	// spills are oldest first.
	spills []*spill
	aead   cipher.AEAD
}

// placed says where a pair's key and value are in a buffer.
type placed struct{ key, value, end uint32 }

// spill is sorted pairs, in blocks.
type spill struct {
	// file is nil for the last spill, which stays in memory.
	file   *os.File
	blocks []block
	// merges is how many times its pairs have been merged.
	merges int
}

type block struct {
	first        []byte
	offset, size int64
	inMemory     []byte
}

func newSorter(limit int) *sorter {
	key := make([]byte, 32)
	rand.Read(key)
	return &sorter{limit: limit, aead: newAEAD(key)}
}

func (s *sorter) add(key, value []byte) error {
	start := uint32(len(s.pairs))
	s.pairs = append(append(s.pairs, key...), value...)
	if s.pending = append(s.pending, placed{start, start + uint32(len(key)), uint32(len(s.pairs))}); len(s.pairs) < s.limit {
		return nil
	}
	if err := s.spill(0, s.eachPending); err != nil {
		return err
	}
	for n := len(s.spills) - spillsAtOnce; n >= 0 && s.spills[n].merges == s.spills[len(s.spills)-1].merges; n = len(s.spills) - spillsAtOnce {
		merged := &sorter{spills: slices.Clone(s.spills[n:]), aead: s.aead}
		s.spills = s.spills[:n]
		err := s.spill(merged.spills[0].merges+1, merged.each)
		if merged.close(); err != nil {
			return err
		}
	}
	return nil
}

// finish comes after the last add, and before any reading. Several cursors may then read at once.
func (s *sorter) finish() {
	last := new(spill)
	_ = inBlocks(s.eachPending, func(first, pairs []byte) error { // Neither function fails.
		last.blocks = append(last.blocks, block{first: first, inMemory: bytes.Clone(pairs)})
		return nil
	})
	s.spills, s.pairs, s.pending = append(s.spills, last), nil, nil
}

func (s *sorter) close() {
	for _, spill := range s.spills {
		if spill.file != nil {
			_, _ = spill.file.Close(), os.Remove(spill.file.Name()) // Nothing in it is needed, and it has no name but on Windows.
		}
	}
}

// eachPending also empties the buffer.
func (s *sorter) eachPending(visit func(key, value []byte) error) error {
	key := func(p placed) []byte { return s.pairs[p.key:p.value] }
	slices.SortFunc(s.pending, func(a, b placed) int { return cmp.Or(bytes.Compare(key(a), key(b)), cmp.Compare(a.key, b.key)) })
	for i, p := range s.pending {
		if i+1 < len(s.pending) && bytes.Equal(key(p), key(s.pending[i+1])) {
			continue
		}
		if err := visit(key(p), s.pairs[p.value:p.end]); err != nil {
			return err
		}
	}
	s.pairs, s.pending = s.pairs[:0], s.pending[:0]
	return nil
}

func inBlocks(each func(func(key, value []byte) error) error, store func(first, pairs []byte) error) error {
	var first, pairs []byte
	err := each(func(key, value []byte) error {
		if len(pairs) == 0 {
			first = bytes.Clone(key)
		}
		if pairs = appendPair(pairs, key, value); len(pairs) < blockBytes {
			return nil
		}
		full := pairs
		pairs = pairs[:0]
		return store(first, full)
	})
	if err != nil || len(pairs) == 0 {
		return err
	}
	return store(first, pairs)
}

func (s *sorter) spill(merges int, each func(func(key, value []byte) error) error) error {
	file, err := os.CreateTemp("", "trestle-sort-")
	if err != nil {
		return noTemporaryFile(err)
	}
	_ = os.Remove(file.Name()) // A killed command then leaves nothing behind. Windows refuses.
	to, offset := &spill{file: file, merges: merges}, int64(0)
	s.spills = append(s.spills, to)
	var compressed, sealed []byte
	return inBlocks(each, func(first, pairs []byte) error {
		compressed = s2.Encode(compressed[:cap(compressed)], pairs)
		sealed = s.aead.Seal(sealed[:0], nil, compressed, nil)
		if _, err := file.Write(sealed); err != nil {
			return noTemporaryFile(err)
		}
		to.blocks = append(to.blocks, block{first: first, offset: offset, size: int64(len(sealed))})
		offset += int64(len(sealed))
		return nil
	})
}

func noTemporaryFile(err error) error {
	return fmt.Errorf("sorting needs room for temporary files, in a directory that TMPDIR can name: %w", err)
}

func (s *sorter) readBlock(from *spill, b block) ([]byte, error) {
	if from.file == nil {
		return b.inMemory, nil
	}
	content := make([]byte, b.size)
	_, err := from.file.ReadAt(content, b.offset)
	if err == nil {
		content, err = s.aead.Open(nil, nil, content, nil)
	}
	if err != nil {
		return nil, fmt.Errorf("read a temporary file: %w", err)
	}
	return s2.Decode(nil, content)
}

func (s *sorter) each(visit func(key, value []byte) error) error {
	return s.from(nil).until(nil, visit)
}

// cursor merges the spills. After an error it has no more pairs.
type cursor struct {
	sorter *sorter
	heads  heads
	err    error
}

// head is a place in one spill.
type head struct {
	spill, nextBlock int
	key, value, rest []byte
}

// heads is a heap, on top of which is the least key's latest value.
type heads []*head

func (h heads) Len() int      { return len(h) }
func (h heads) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h heads) Less(i, j int) bool {
	return cmp.Or(bytes.Compare(h[i].key, h[j].key), h[j].spill-h[i].spill) < 0
}
func (h *heads) Push(x any) { *h = append(*h, x.(*head)) }
func (h *heads) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}

// from returns a cursor at the first key that is not below start.
func (s *sorter) from(start []byte) *cursor {
	c := &cursor{sorter: s}
	for i, spill := range s.spills {
		after := sort.Search(len(spill.blocks), func(n int) bool { return bytes.Compare(spill.blocks[n].first, start) > 0 })
		h := &head{spill: i, nextBlock: max(0, after-1)}
		more := c.advance(h)
		for more && bytes.Compare(h.key, start) < 0 {
			more = c.advance(h)
		}
		if more {
			heap.Push(&c.heads, h)
		}
	}
	return c
}

func (c *cursor) advance(h *head) bool {
	if from := c.sorter.spills[h.spill]; len(h.rest) == 0 && c.err == nil {
		if h.nextBlock == len(from.blocks) {
			return false
		}
		h.rest, c.err = c.sorter.readBlock(from, from.blocks[h.nextBlock])
		h.nextBlock++
	}
	if c.err == nil {
		h.key, h.value, h.rest, c.err = cutPair(h.rest)
	}
	return c.err == nil
}

// take returns the cursor's value and moves on, if the cursor is at a key.
func (c *cursor) take(key []byte) (value []byte, found bool) {
	for c.err == nil && len(c.heads) > 0 && bytes.Equal(c.heads[0].key, key) {
		if !found {
			value, found = c.heads[0].value, true
		}
		if c.advance(c.heads[0]) {
			heap.Fix(&c.heads, 0)
		} else {
			heap.Pop(&c.heads)
		}
	}
	return value, found
}

// until visits the pairs before a key, or all the rest if that is nil. It also returns any error that take has met.
func (c *cursor) until(end []byte, visit func(key, value []byte) error) error {
	for c.err == nil && len(c.heads) > 0 && (end == nil || bytes.Compare(c.heads[0].key, end) < 0) {
		key := c.heads[0].key
		value, _ := c.take(key)
		if err := visit(key, value); err != nil {
			return err
		}
	}
	return c.err
}
