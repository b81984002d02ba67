package transfer

import (
	"bufio"
	"errors"
	"io"
	"strings"

	"github.com/parquet-go/parquet-go"

	"trestle/client"
	"trestle/proto/entity"
	"trestle/server/internal/sdkvalue"
)

const (
	// rowGroupBytes counts entities as they are stored. A row group is held in memory, compressed.
	rowGroupBytes = 32 << 20
	// pagesBytes is shared among the columns, each of which fills one page at a time.
	pagesBytes = 32 << 20
	// A batch is the rows that are turned into columns at once.
	batchRows, batchBytes = 128, 1 << 20
)

// writeParquet keeps the rows in a temporary file until it has seen every column.
func writeParquet(out io.Writer, entities Entities, tempDir string) error {
	rows, err := newScratch(tempDir)
	if err != nil {
		return err
	}
	defer rows.discard()
	layout := newParquetLayout()
	var properties []entity.Property
	for e, err := range entities {
		if err != nil {
			return err
		}
		if properties, err = appendAllProperties(properties[:0], e); err != nil {
			return err
		}
		for _, p := range properties {
			if err := layout.see(p); err != nil {
				return err
			}
		}
		if err := rows.put(record{text: entity.EncodeProperties(properties)}); err != nil {
			return err
		}
	}
	written, err := rows.since(0)
	if err != nil {
		return err
	}
	return newParquetWriter(out, layout).writeAll(bufio.NewReaderSize(written, bufferBytes))
}

// appendAllProperties counts the keys and the Timestamp among them.
func appendAllProperties(dst []entity.Property, e client.Entity) ([]entity.Property, error) {
	dst = append(dst,
		entity.Property{Name: partitionKey, Value: entity.String(e.PartitionKey)},
		entity.Property{Name: rowKey, Value: entity.String(e.RowKey)},
		entity.Property{Name: timestamp, Value: entity.DateTime(entity.TicksOf(e.Timestamp))})
	for _, p := range e.Properties {
		value, err := sdkvalue.Stored(p)
		if err != nil {
			return nil, err
		}
		dst = append(dst, entity.Property{Name: p.Name, Value: value})
	}
	return dst, nil
}

type parquetWriter struct {
	file   *parquet.GenericWriter[any]
	layout *parquetLayout
	// batch has batchRows values for each column, of which rows are in use. The zero value is a null.
	batch []parquet.Value
	rows  int
}

func newParquetWriter(out io.Writer, layout *parquetLayout) *parquetWriter {
	options, width := layout.options()
	pageBytes := min(parquet.DefaultPageBufferSize, pagesBytes/width)
	options = append(options,
		&parquet.WriterConfig{CreatedBy: parquetCreator}, parquet.Compression(&parquet.Zstd), parquet.DataPageVersion(1), parquet.DataPageStatistics(false),
		parquet.PageBufferSize(pageBytes), parquet.ColumnPageBuffers(parquet.NewChunkBufferPool(pageBytes/4)))
	return &parquetWriter{file: parquet.NewGenericWriter[any](out, options...), layout: layout, batch: make([]parquet.Value, width*batchRows)}
}

func (w *parquetWriter) writeAll(from *bufio.Reader) error {
	inBatch, inGroup := 0, 0
	for {
		var row record // The batch shares its memory.
		if err := row.read(from); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		properties, err := entity.DecodeProperties(row.text)
		if err != nil {
			return err
		}
		for _, p := range properties {
			w.put(w.layout.find(p), p.Value)
		}
		if w.rows, inBatch = w.rows+1, inBatch+len(row.text); w.rows < batchRows && inBatch < batchBytes {
			continue
		}
		if err := w.writeBatch(); err != nil {
			return err
		}
		if inBatch, inGroup = 0, inGroup+inBatch; inGroup >= rowGroupBytes {
			if err := w.file.Flush(); err != nil {
				return err
			}
			inGroup = 0
		}
	}
	if err := w.writeBatch(); err != nil {
		return err
	}
	return w.file.Close()
}

func (w *parquetWriter) writeBatch() error {
	for i, column := range w.file.ColumnWriters() {
		if _, err := column.WriteRowValues(w.batch[i*batchRows:][:w.rows]); err != nil {
			return err
		}
	}
	clear(w.batch)
	w.rows = 0
	return nil
}

func (w *parquetWriter) set(column int, v parquet.Value) {
	w.batch[column*batchRows+w.rows] = v.Level(0, 1, column)
}

func (w *parquetWriter) setDetail(c *exportColumn, d detail, n int) {
	if at := c.detailAt[d]; at != 0 {
		w.set(at, parquet.Int32Value(int32(n)))
	}
}

func (w *parquetWriter) put(c *exportColumn, v entity.Value) {
	value := parquet.ByteArrayValue(v.Bytes())
	switch c.typ {
	case entity.TypeString, entity.TypeBinary:
	case entity.TypeBoolean:
		value = parquet.BooleanValue(v.Bool())
	case entity.TypeInt32:
		value = parquet.Int32Value(int32(v.Int()))
	case entity.TypeInt64:
		value = parquet.Int64Value(v.Int())
	case entity.TypeDouble:
		value = parquet.DoubleValue(v.Float())
	case entity.TypeSingle:
		value = parquet.FloatValue(float32(v.Float()))
	case entity.TypeGUID:
		value = parquet.FixedLenByteArrayValue(v.Bytes())
	case entity.TypeDateTimeOffset:
		_, seconds := v.OffsetTime().Zone()
		w.setDetail(c, offsetDetail, seconds/60)
		fallthrough
	case entity.TypeDateTime:
		t := v.Ticks().Time()
		value = parquet.Int64Value(t.UnixMicro())
		w.setDetail(c, nanosDetail, t.Nanosecond()%1000)
	case entity.TypeDecimal:
		if !c.isText() {
			_, fraction, _ := strings.Cut(v.Text(), ".")
			value = parquet.FixedLenByteArrayValue(unscaledDecimal(v.Text(), c.scale))
			w.setDetail(c, scaleDetail, len(fraction))
		}
	}
	w.set(c.at, value)
}
