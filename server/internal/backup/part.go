package backup

import (
	"context"
	"encoding/binary"
	"maps"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"

	"trestle/proto/keys"
)

const (
	// A part ends once it has this much before compression. It is held in memory, and so is checked before it is used.
	defaultPartBytes = 8 << 20
	// No file but the manifest may be larger than this, compressed or not.
	maxFileBytes = 64 << 20
	// A run ends once it has this much, since a restore sends each in one call.
	runBytes = 512 << 10
)

// Neither can fail with these options.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(rangesAtOnce), zstd.WithWindowSize(1<<20))
		return encoder
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxFileBytes))
		return decoder
	})
)

// run is rows of one table, as entity.AppendRow writes them. A part is a sequence of runs, each as
//
//	table id (uvarint) · entities (uvarint) · length of the rows (uvarint) · rows
type run struct {
	tableID  uint64
	entities int64
	rows     []byte
}

// takes reports whether an entity can be the run's next.
func (r *run) takes(key []byte) bool { return r.tableID == keys.TableID(key) && len(r.rows) < runBytes }

func (r *run) add(key, value []byte) {
	r.tableID, r.entities, r.rows = keys.TableID(key), r.entities+1, appendPair(r.rows, key[keys.PrefixSize:], value)
}

func appendRun(part []byte, r run) []byte {
	for _, number := range []uint64{r.tableID, uint64(r.entities), uint64(len(r.rows))} {
		part = binary.AppendUvarint(part, number)
	}
	return append(part, r.rows...)
}

func cutRun(part []byte) (r run, rest []byte, ok bool) {
	var numbers [3]uint64
	for i := range numbers {
		number, n := binary.Uvarint(part)
		if n <= 0 {
			return r, nil, false
		}
		numbers[i], part = number, part[n:]
	}
	if numbers[2] > uint64(len(part)) {
		return r, nil, false
	}
	return run{tableID: numbers[0], entities: int64(numbers[1]), rows: part[:numbers[2]]}, part[numbers[2]:], true
}

func (b *Backup) readPart(ctx context.Context, part Part) (runs []run, err error) {
	content, err := b.read(ctx, part.File)
	if err != nil {
		return nil, err
	}
	rest, err := unpack(part.Name, content, b.identities)
	if err != nil {
		return nil, err
	}
	counts := make(map[uint64]int64)
	for len(rest) > 0 {
		r, after, ok := cutRun(rest)
		if !ok {
			return nil, damaged("%s ends in the middle of a run", part.Name)
		}
		runs, rest = append(runs, r), after
		counts[r.tableID] += r.entities
	}
	if !maps.Equal(counts, part.Entities) {
		return nil, damaged("%s has other entities than the manifest says", part.Name)
	}
	return runs, nil
}

// eachPart visits, in order, the runs of each table and part that are needed.
func (b *Backup) eachPart(ctx context.Context, needs func(id uint64, number int) bool, visit func(piece) error) error {
	var parts []Part
	var pieces []piece
	number := 0
	for _, r := range b.Ranges {
		for _, part := range r.Parts {
			if part.hasAny(func(id uint64) bool { return needs(id, number) }) {
				parts = append(parts, part)
				pieces = append(pieces, piece{name: part.Name, number: number, done: number + 1, span: keys.Span{Start: r.Start, End: r.End}})
			}
			number++
		}
	}
	return inOrder(ctx, parts, b.readPart, func(i int, runs []run) error {
		p := pieces[i]
		p.runs = slices.DeleteFunc(runs, func(r run) bool { return !needs(r.tableID, p.number) })
		return visit(p)
	})
}
