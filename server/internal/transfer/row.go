package transfer

import (
	"errors"
	"fmt"
	"strings"

	"trestle/proto/entity"
	"trestle/proto/errcode"
)

const (
	// maxRowBytes holds the largest entity, even if JSON escapes its every character.
	maxRowBytes = 4 << 20
	// maxColumns is as wide as spreadsheets go.
	maxColumns = 16384
)

var (
	errRowTooLong = errors.New("the row is longer than the limit of 4 MiB")
	errEmpty      = errors.New("the file is empty")
	errEncoding   = errors.New("the text is not UTF-8, or is not valid in its stated encoding: give its --encoding, such as windows-1252")
)

// RowError is a fault in one row of a file.
type RowError struct {
	// Line is where the row starts, or its number in a workbook or in Parquet, counting from 1.
	Line int
	// Column is a header or a JSON member's name, or "" if the whole row is at fault.
	Column string
	Err    error
}

func (e *RowError) Error() string {
	if e.Column == "" {
		return fmt.Sprintf("line %d: %v", e.Line, e.Err)
	}
	return fmt.Sprintf("line %d, column %.80q: %v", e.Line, e.Column, e.Err)
}

func (e *RowError) Unwrap() error { return e.Err }

// badRowError is a fault after which the following rows can still be read.
type badRowError struct{ *RowError }

func badRow(line int, column string, err error) error {
	return badRowError{&RowError{line, column, err}}
}

func isBadRow(err error) bool {
	_, is := errors.AsType[badRowError](err)
	return is
}

// rowReader is one reading of a file. After the last row it returns io.EOF.
type rowReader interface{ read(into *row) error }

// row is an entity, with where it came from.
type row struct {
	entity.Entity
	line       int
	keyColumns [2]string
	// sources has the column of each property.
	sources []*column
}

func (r *row) reset(line int) {
	r.line, r.Properties, r.sources = line, r.Properties[:0], r.sources[:0]
}

// setKey takes 0 for the PartitionKey, and 1 for the RowKey.
func (r *row) setKey(which int, column, text string) {
	r.keyColumns[which] = column
	if which == 0 {
		r.PartitionKey = text
	} else {
		r.RowKey = text
	}
}

func (r *row) add(c *column, typ entity.Type, text string, s spelling) error {
	if typ.IsTime() {
		c.seeTime(typ, r.line, text, s.order)
	}
	value, err := s.read(typ, text)
	if err == nil {
		r.put(c, value)
	}
	return err
}

func (r *row) put(c *column, value entity.Value) {
	r.Properties, r.sources = append(r.Properties, entity.Property{Name: c.name, Value: value}), append(r.sources, c)
}

// check finds what the server would refuse.
func (r *row) check(rules entity.Rules) error {
	whole := r.Check()
	if whole == nil {
		if err := rules.Check([]entity.Op{{Kind: entity.Insert, Entity: r.Entity}}); err != nil {
			return badRow(r.line, "", errors.New(limitMessage(err)))
		}
		return nil
	}
	parts := []entity.Entity{{PartitionKey: r.PartitionKey}, {RowKey: r.RowKey}}
	columns := []string{r.keyColumns[0], r.keyColumns[1]}
	for i, from := range r.sources {
		parts, columns = append(parts, entity.Entity{Properties: r.Properties[i : i+1]}), append(columns, from.header)
	}
	for i, part := range parts {
		if err := part.Check(); err != nil {
			return badRow(r.line, columns[i], errors.New(limitMessage(err)))
		}
	}
	return badRow(r.line, "", errors.New(limitMessage(whole)))
}

// limitMessage makes one of the server's sentences into a part of a message.
func limitMessage(err error) string {
	text := strings.TrimSuffix(errcode.From(err).Message, ".")
	if first, rest, _ := strings.Cut(text, " "); first == "The" || first == "This" || first == "A" {
		return strings.ToLower(first) + " " + rest
	}
	return text
}
