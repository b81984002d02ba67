package tablecopy

import (
	"encoding/binary"
	"errors"
	"iter"
	"os"
	"slices"
	"sync/atomic"
)

const (
	spoolBlockBytes = 16 << 10
	// spoolGroupBytes bounds the records that are given back at once.
	spoolGroupBytes = 4 << 20
)

// A spool takes records that start with a hash, in any order, and gives them back in groups that fit in memory.
// It is the partitioning step of a Grace hash join, and costs a tenth of what writing them to the ledger would.
type spool struct {
	dir        string
	groupBytes int
	// prefix starts all of the records, and the byte after it chooses a shard.
	prefix []byte
	shards [256]shard
	// file is nil until a shard outgrows its buffer.
	file *os.File
	size int64
	// taken counts the shards that have been given back.
	taken atomic.Int32
}

type shard struct {
	blocks []extent
	buffer []byte
	bytes  int
}

type extent struct {
	offset int64
	length int
}

func (s *spool) add(record []byte) (err error) {
	sh := &s.shards[record[len(s.prefix)]]
	if len(sh.buffer)+len(record)+binary.MaxVarintLen32 > spoolBlockBytes {
		if s.file == nil {
			if s.file, err = os.CreateTemp(s.dir, ""); err != nil {
				return err
			}
		}
		if _, err := s.file.Write(sh.buffer); err != nil {
			return err
		}
		sh.blocks = append(sh.blocks, extent{s.size, len(sh.buffer)})
		s.size += int64(len(sh.buffer))
		sh.buffer = sh.buffer[:0]
	}
	sh.buffer = append(binary.AppendUvarint(sh.buffer, uint64(len(record))), record...)
	sh.bytes += len(record)
	return nil
}

// groups visits prefixes that cover every hash, each with its records, which are valid only during the call.
// Goroutines that call it at once share the groups between them.
func (s *spool) groups(visit func(prefix []byte, records iter.Seq[[]byte]) error) (err error) {
	var data []byte
	for i := s.taken.Add(1) - 1; int(i) < len(s.shards); i = s.taken.Add(1) - 1 {
		sh, prefix := &s.shards[i], append(slices.Clip(s.prefix), byte(i))
		if sh.bytes > s.groupBytes && len(prefix) < hashBytes {
			err = s.divide(sh, prefix, visit)
		} else if data, err = s.read(data[:0], sh.blocks); err == nil {
			data = append(data, sh.buffer...)
			err = visit(prefix, records(data))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// divide spools a shard that is too large again, by the next byte.
func (s *spool) divide(sh *shard, prefix []byte, visit func([]byte, iter.Seq[[]byte]) error) (err error) {
	finer := &spool{dir: s.dir, groupBytes: s.groupBytes, prefix: prefix}
	defer func() { err = errors.Join(err, finer.close()) }()
	var block []byte
	for i := range len(sh.blocks) + 1 {
		if i == len(sh.blocks) {
			block = sh.buffer
		} else if block, err = s.read(block[:0], sh.blocks[i:i+1]); err != nil {
			return err
		}
		for record := range records(block) {
			if err := finer.add(record); err != nil {
				return err
			}
		}
	}
	return finer.groups(visit)
}

func (s *spool) read(dst []byte, blocks []extent) ([]byte, error) {
	for _, block := range blocks {
		start := len(dst)
		dst = slices.Grow(dst, block.length)[:start+block.length]
		if _, err := s.file.ReadAt(dst[start:], block.offset); err != nil {
			return nil, err
		}
	}
	return dst, nil
}

func records(data []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for rest := data; len(rest) > 0; {
			length, n := binary.Uvarint(rest)
			if !yield(rest[n : n+int(length)]) {
				return
			}
			rest = rest[n+int(length):]
		}
	}
}

func (s *spool) close() error {
	if s.file == nil {
		return nil
	}
	return errors.Join(s.file.Close(), os.Remove(s.file.Name()))
}
