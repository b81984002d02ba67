package backup

import (
	"context"
	"encoding/binary"
	"maps"
	"sync"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"
)

const (
	// A part ends once it has this much before compression. It is held in memory, and so is checked before it is used.
	defaultPartBytes = 8 << 20
	// No file but the manifest may be larger than this, compressed or not.
	maxFileBytes = 64 << 20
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
	compressed, err := b.read(ctx, part.File)
	if err != nil {
		return nil, err
	}
	rest, err := decompressor().DecodeAll(compressed, nil)
	if err != nil {
		return nil, damaged("%s: %v", part.Name, err)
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

// eachPart visits parts in order, and reads the next meanwhile.
func (b *Backup) eachPart(ctx context.Context, parts []Part, visit func(i int, runs []run) error) error {
	group, ctx := errgroup.WithContext(ctx)
	ready := make(chan []run)
	group.Go(func() error {
		defer close(ready)
		for _, part := range parts {
			runs, err := b.readPart(ctx, part)
			if err != nil {
				return err
			}
			select {
			case ready <- runs:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	})
	group.Go(func() error {
		i := 0
		for runs := range ready {
			if err := visit(i, runs); err != nil {
				return err
			}
			i++
		}
		return nil
	})
	return group.Wait()
}
