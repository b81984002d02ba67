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
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
	"github.com/pierrec/lz4/v4"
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

var errSwollenPage = errors.New("a page is larger than it says")

var parquetCodecs = []format.CompressionCodec{format.Uncompressed, format.Snappy, format.Gzip, format.Brotli, format.Zstd, format.Lz4Raw}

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
	header         bytes.Buffer
	page, unpacked []byte
}

// checkPages covers the columns that will be read. A nil among them is left out.
func checkPages(ctx context.Context, file *io.SectionReader, metadata *format.FileMetaData, columns []*parquet.Column) error {
	checker := pageChecker{file: file, in: bufio.NewReader(nil)}
	var rows int64
	for _, group := range metadata.RowGroups {
		if rows += group.NumRows; group.NumRows == 0 {
			continue
		}
		var open int64
		for _, column := range columns {
			if column == nil {
				continue
			}
			held, err := checker.checkChunk(column, &group.Columns[column.Index()].MetaData, group.NumRows)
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
func (c *pageChecker) checkChunk(column *parquet.Column, chunk *format.ColumnMetaData, rows int64) (int64, error) {
	if !slices.Contains(parquetCodecs, chunk.Codec) {
		return 0, fmt.Errorf("the file is compressed with %v, which is not read: write it with Snappy or Zstandard", chunk.Codec)
	}
	if chunk.Codec != column.Compression().CompressionCodec() { // The library would take it for the first row group's.
		return 0, errors.New("the file's row groups are compressed in different ways: write it again with one")
	}
	start := chunk.DataPageOffset
	if chunk.DictionaryPageOffset != 0 {
		start = chunk.DictionaryPageOffset
	}
	c.in.Reset(io.NewSectionReader(c.file, start, chunk.TotalCompressedSize))
	width := int64(valueBytes)
	if column.Type().Kind() == parquet.FixedLenByteArray {
		width = max(width, int64(column.Type().Length()))
	}
	var dictionary, largest int64
	for rows > 0 {
		header, err := c.readHeader()
		if err != nil {
			return 0, damagedParquet(err)
		}
		values, encoding := contentsOf(header)
		size := max(int64(header.UncompressedPageSize), int64(header.CompressedPageSize), width*values)
		if size > maxPageBytes {
			return 0, errLargePages
		}
		data, err := c.readValues(header, chunk.Codec, column.Optional())
		if err != nil {
			return 0, damagedParquet(err)
		}
		length, err := checkEncoded(encoding, data, values)
		if err != nil {
			return 0, damagedParquet(err)
		}
		if size = max(size, length); size > maxPageBytes {
			return 0, errLargePages
		}
		if header.Type == format.DictionaryPage {
			dictionary = max(dictionary, size)
		} else {
			rows, largest = rows-values, max(largest, size)
		}
	}
	if rows != 0 {
		return 0, damagedParquet(errors.New("a column has more values than there are rows"))
	}
	return dictionary + largest, nil
}

func (c *pageChecker) readHeader() (*format.PageHeader, error) {
	c.header.Reset()
	if err := checkThrift(io.TeeReader(c.in, &c.header)); err != nil {
		return nil, err
	}
	header := new(format.PageHeader)
	if err := thrift.Unmarshal(new(thrift.CompactProtocol), c.header.Bytes(), header); err != nil {
		return nil, err
	}
	if values, _ := contentsOf(header); values < 0 || header.DictionaryPageHeader.Valid != (header.Type == format.DictionaryPage) {
		return nil, errors.New("a page's header makes no sense")
	}
	return header, nil
}

// contentsOf counts nulls among the values.
func contentsOf(header *format.PageHeader) (values int64, _ format.Encoding) {
	switch header.Type {
	case format.DictionaryPage:
		page := header.DictionaryPageHeader.V
		if page.Encoding == plainDictionary {
			page.Encoding = format.Plain
		}
		return int64(page.NumValues), page.Encoding
	case format.DataPageV2:
		return int64(header.DataPageHeaderV2.V.NumValues), header.DataPageHeaderV2.V.Encoding
	default:
		return int64(header.DataPageHeader.V.NumValues), header.DataPageHeader.V.Encoding
	}
}

// readValues moves past a page, checks the levels that tell its nulls, and returns its encoded values.
func (c *pageChecker) readValues(header *format.PageHeader, codec format.CompressionCodec, optional bool) ([]byte, error) {
	c.page = slices.Grow(c.page[:0], int(header.CompressedPageSize))[:header.CompressedPageSize]
	if _, err := io.ReadFull(c.in, c.page); err != nil {
		return nil, err
	}
	var levels []byte
	data := c.page
	if v2 := header.DataPageHeaderV2.V; header.Type == format.DataPageV2 {
		data = data[v2.RepetitionLevelsByteLength:]
		levels, data = data[:v2.DefinitionLevelsByteLength], data[v2.DefinitionLevelsByteLength:]
		if v2.IsCompressed.Valid && !v2.IsCompressed.V {
			codec = format.Uncompressed
		}
	}
	data, err := c.unpack(codec, data, int(header.UncompressedPageSize))
	if err != nil || !optional {
		return data, err
	}
	if header.Type == format.DataPage {
		levels, data = cutPrefixed(data)
	}
	values, _ := contentsOf(header)
	return data, checkRuns(levels, 1, values)
}

// unpack finds that a page is no larger than its header says. The library would take any size, and for LZ4 would double
// its buffer without end at a damaged page.
func (c *pageChecker) unpack(codec format.CompressionCodec, packed []byte, size int) (_ []byte, err error) {
	if codec == format.Uncompressed || len(packed) == 0 {
		return packed, nil
	}
	c.unpacked = slices.Grow(c.unpacked[:0], size)
	into := c.unpacked[:size:size]
	var stream io.Reader
	switch codec {
	case format.Snappy:
		if length, _ := snappy.DecodedLen(packed); length > size {
			return nil, errSwollenPage
		}
		return snappy.Decode(into, packed)
	case format.Lz4Raw:
		n, err := lz4.UncompressBlock(packed, into)
		return into[:n], err
	case format.Zstd:
		if c.zstd == nil {
			if c.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true)); err != nil {
				return nil, err
			}
		}
		return c.zstd.DecodeAll(packed, into[:0])
	case format.Brotli:
		stream = brotli.NewReader(bytes.NewReader(packed))
	default:
		if stream, err = compressions[".gz"].newReader(bytes.NewReader(packed)); err != nil {
			return nil, err
		}
	}
	unpacked := bytes.NewBuffer(into[:0])
	if _, err = unpacked.ReadFrom(io.LimitReader(stream, int64(size)+1)); unpacked.Len() > size {
		return nil, errSwollenPage
	}
	c.unpacked = unpacked.Bytes()
	return c.unpacked, err
}
