package transfer

import (
	"errors"
	"io"

	"github.com/parquet-go/parquet-go"
)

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
