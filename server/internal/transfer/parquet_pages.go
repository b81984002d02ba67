package transfer

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

const (
	maxFooterBytes = 256 << 20
	maxPageBytes   = 256 << 20
	// maxOpenPagesBytes bounds what a reading holds: each column's dictionary, and one of its pages.
	maxOpenPagesBytes = 2 << 30
	// valueBytes is about what a decoded value takes, however little it took in its page.
	valueBytes = 8
)

var errLargePages = errors.New("a page unpacks to more than 256 MiB, or one of each column to more than 2 GiB: write the file with smaller row groups")

// parquetCodecs leaves out LZ4, for some pages of which the library silently returns the bytes of another.
var parquetCodecs = []format.CompressionCodec{format.Uncompressed, format.Snappy, format.Gzip, format.Brotli, format.Zstd}

func damagedParquet(cause error) error { return damagedError{"Parquet", cause} }

// recoverDamage is deferred around a library, which may meet a damaged file with a panic.
func recoverDamage(format string, err *error) {
	if cause := recover(); cause != nil {
		*err = damagedError{format, fmt.Errorf("%v", cause)}
	}
}

// pageChecker holds a file to the limits before the library reads it, since that allocates whatever a page asks for.
type pageChecker struct {
	file           *io.SectionReader
	in             *bufio.Reader
	zstd           *zstd.Decoder
	page, unpacked []byte
}

// checkPages covers the columns that will be read, which are given by their indexes.
func checkPages(ctx context.Context, file *io.SectionReader, metadata *format.FileMetaData, columns []int) error {
	checker := pageChecker{file: file, in: bufio.NewReader(nil)}
	var rows int64
	for _, group := range metadata.RowGroups {
		if rows += group.NumRows; group.NumRows == 0 {
			continue
		}
		var open int64
		for _, column := range columns {
			held, err := checker.checkChunk(&group.Columns[column].MetaData, group.NumRows)
			if err != nil {
				return err
			}
			if open += held; open > maxOpenPagesBytes {
				return errLargePages
			}
			if ctx.Err() != nil {
				return ctx.Err()
			}
		}
	}
	if rows != metadata.NumRows {
		return damagedParquet(fmt.Errorf("it says that it has %d rows, but its row groups have %d", metadata.NumRows, rows))
	}
	return nil
}

// checkChunk returns the most memory that reading one column of one row group holds.
func (c *pageChecker) checkChunk(chunk *format.ColumnMetaData, rows int64) (int64, error) {
	if !slices.Contains(parquetCodecs, chunk.Codec) {
		return 0, fmt.Errorf("the file is compressed with %v, which is not read: write it with Snappy or Zstandard", chunk.Codec)
	}
	start := chunk.DataPageOffset
	if chunk.DictionaryPageOffset != 0 {
		start = chunk.DictionaryPageOffset
	}
	c.in.Reset(io.NewSectionReader(c.file, start, chunk.TotalCompressedSize))
	decoder := thrift.NewDecoder(new(thrift.CompactProtocol).NewReader(c.in))
	var dictionary, largest int64
	for rows > 0 {
		var header format.PageHeader
		if err := decoder.Decode(&header); err != nil {
			return 0, damagedParquet(err)
		}
		values := int64(max(header.DataPageHeader.V.NumValues, header.DataPageHeaderV2.V.NumValues))
		size := max(int64(header.UncompressedPageSize), int64(header.CompressedPageSize), valueBytes*max(values, int64(header.DictionaryPageHeader.V.NumValues)))
		if size > maxPageBytes {
			return 0, errLargePages
		}
		if err := c.checkPage(&header, chunk.Codec); err != nil {
			return 0, damagedParquet(err)
		}
		if header.Type == format.DictionaryPage {
			dictionary = size
		} else {
			rows, largest = rows-values, max(largest, size)
		}
	}
	if rows != 0 {
		return 0, damagedParquet(errors.New("a column has more values than there are rows"))
	}
	return dictionary + largest, nil
}

// checkPage moves past a page, and finds that it unpacks to no more than its header says, which the library leaves unchecked.
func (c *pageChecker) checkPage(header *format.PageHeader, codec format.CompressionCodec) error {
	size, v2 := int(header.CompressedPageSize), header.DataPageHeaderV2
	if codec == format.Uncompressed || codec == format.Snappy || v2.Valid && v2.V.IsCompressed.Valid && !v2.V.IsCompressed.V {
		_, err := c.in.Discard(size)
		return err
	}
	c.page = slices.Grow(c.page[:0], size)[:size]
	if _, err := io.ReadFull(c.in, c.page); err != nil {
		return err
	}
	packed := c.page[v2.V.RepetitionLevelsByteLength+v2.V.DefinitionLevelsByteLength:]
	var unpacked io.Reader
	var err error
	switch {
	case len(packed) == 0:
		return nil
	case codec == format.Brotli:
		unpacked = brotli.NewReader(bytes.NewReader(packed))
	case codec == format.Gzip:
		unpacked, err = compressions[".gz"].newReader(bytes.NewReader(packed))
	default:
		return c.checkZstd(packed, int(header.UncompressedPageSize))
	}
	if err != nil {
		return err
	}
	switch _, err := io.CopyN(io.Discard, unpacked, int64(header.UncompressedPageSize)+1); {
	case err == nil:
		return errors.New("a page is larger than it says")
	case errors.Is(err, io.EOF):
		return nil
	default:
		return err
	}
}

func (c *pageChecker) checkZstd(packed []byte, size int) (err error) {
	if c.zstd == nil {
		if c.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true)); err != nil {
			return err
		}
	}
	c.unpacked = slices.Grow(c.unpacked[:0], size)
	_, err = c.zstd.DecodeAll(packed, c.unpacked[:0:size])
	return err
}

// cursorValues is how many values a cursor decodes at once.
const cursorValues = 64

// cursor reads one column of one row group. A value is good until the next is asked for.
type cursor struct {
	pages  parquet.Pages
	page   parquet.Page
	values parquet.ValueReader
	buffer [cursorValues]parquet.Value
	ahead  []parquet.Value
}

// next returns a value and for how many rows it stands. Runs of nulls are most of a wide table.
func (c *cursor) next() (v parquet.Value, rows int, err error) {
	if len(c.ahead) == 0 {
		if err := c.fill(); err != nil {
			return v, 0, err
		}
	}
	v, rows = c.ahead[0], 1
	for v.IsNull() && rows < len(c.ahead) && c.ahead[rows].IsNull() {
		rows++
	}
	c.ahead = c.ahead[rows:]
	return v, rows, nil
}

func (c *cursor) fill() (err error) {
	for {
		if c.values != nil {
			n, err := c.values.ReadValues(c.buffer[:])
			if err != nil && !errors.Is(err, io.EOF) {
				return damagedParquet(err)
			}
			if c.ahead = c.buffer[:n]; n > 0 {
				return nil
			}
		}
		parquet.Release(c.page)
		if c.page, err = c.pages.ReadPage(); err != nil {
			return damagedParquet(err)
		}
		c.values = c.page.Values()
	}
}

// start leaves the row group before, if any, for the next.
func (c *cursor) start(chunk parquet.ColumnChunk) {
	if c.pages != nil {
		parquet.Release(c.page)
		_ = c.pages.Close() // It only gives back buffers.
	}
	*c = cursor{pages: chunk.Pages()}
}
