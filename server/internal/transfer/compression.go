package transfer

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// compression starts no goroutines, so its readers need no closing, and a writer is closed only to finish a whole file.
type compression struct {
	name      string
	newReader func(io.Reader) (io.Reader, error)
	newWriter func(io.Writer) (io.WriteCloser, error)
}

// maxWindowBytes is the most that the zstd command itself accepts unless told otherwise.
const maxWindowBytes = 128 << 20

var compressions = map[string]*compression{
	".gz": {
		name:      "gzip",
		newReader: func(from io.Reader) (io.Reader, error) { return gzip.NewReader(from) },
		newWriter: func(to io.Writer) (io.WriteCloser, error) { return gzip.NewWriter(to), nil },
	},
	".zst": {
		name: "Zstandard",
		newReader: func(from io.Reader) (io.Reader, error) {
			return zstd.NewReader(from, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindowBytes))
		},
		newWriter: func(to io.Writer) (io.WriteCloser, error) {
			return zstd.NewWriter(to, zstd.WithEncoderConcurrency(1), zstd.WithZeroFrames(true))
		},
	},
}

// A ratio of sizes would not do to find a bomb, since a table whose rows share a long value compresses as well as one.
const (
	// maxGapBytes is how much may be unpacked with no row in it.
	maxGapBytes = 32 << 20
	// Rows have different keys, so no real file has more than maxRowsPerByte, after its first freeRows.
	maxRowsPerByte, freeRows = 10, 1 << 20
)

var (
	errNoRows      = errors.New("the file unpacks to more than 32 MiB with no row in it: if that is meant, unpack it first")
	errTooManyRows = errors.New("the file has more than 10 rows for each of its bytes, so their keys can hardly differ")
)

// damagedError is a file that its format's library cannot read.
type damagedError struct {
	format string
	cause  error
}

func (e damagedError) Error() string {
	return fmt.Sprintf("the file is cut short, damaged or not %s: %.200v", e.format, e.cause)
}

// unpacker is one reading of a compressed file. Its error is sticky, since a Peek drops the one that it meets.
type unpacker struct {
	*compression
	packed countingReader
	// rows is how many the reading has passed.
	rows *atomic.Int64

	text         io.Reader
	err          error
	lastRow, gap int64
}

func (u *unpacker) Read(p []byte) (n int, _ error) {
	if u.err != nil {
		return 0, u.err
	}
	if rows := u.rows.Load(); rows != u.lastRow {
		u.lastRow, u.gap = rows, 0
	}
	switch {
	case u.gap > maxGapBytes:
		u.err = errNoRows
	case u.lastRow > freeRows+maxRowsPerByte*u.packed.bytes:
		u.err = errTooManyRows
	default:
		n, u.err = u.unpack(p)
		u.gap += int64(n)
	}
	return n, u.err
}

func (u *unpacker) unpack(p []byte) (n int, err error) {
	if u.text == nil {
		u.text, err = u.newReader(&u.packed)
	}
	if err == nil {
		n, err = u.text.Read(p)
	}
	switch {
	case err == nil || errors.Is(err, io.EOF) && u.packed.bytes > 0:
		return n, err
	case errors.Is(err, io.EOF):
		return n, errEmpty
	case u.packed.failed != nil:
		return n, u.packed.failed
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return n, errors.New("the file is damaged, or has a window over the limit of 128 MiB: compress it without --long")
	default:
		return n, damagedError{u.name, err}
	}
}

// damage reads on, as far as the limit allows, since a damaged file gives bad text before its checksum says why.
func (u *unpacker) damage() error {
	_, err := io.Copy(io.Discard, u)
	if _, is := errors.AsType[damagedError](err); is {
		return err
	}
	return nil
}

type countingReader struct {
	from   io.Reader
	bytes  int64
	failed error
}

func (r *countingReader) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	if r.bytes += int64(n); !errors.Is(err, io.EOF) {
		r.failed = err
	}
	return n, err
}
