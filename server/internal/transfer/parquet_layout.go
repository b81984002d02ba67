package transfer

import (
	"fmt"
	"math"
	"strings"

	"github.com/parquet-go/parquet-go"

	"trestle/proto/entity"
)

// longestBound is the longest value of a column that gets statistics, which the footer repeats for each row group.
const longestBound = 256

var errTooWideForParquet = fmt.Errorf("the entities need more than %d columns, which is too wide for Parquet: use JSON Lines", maxColumns)

// parquetLayout learns an export's columns from its values, and keeps them in the order in which they are first seen.
type parquetLayout struct {
	names   []string
	columns map[string][]*exportColumn
	count   int
}

// exportColumn is one type of one property.
type exportColumn struct {
	typ entity.Type
	// unbounded columns get no statistics: they have a long value, or a NaN, which readers would filter wrongly by them.
	unbounded bool
	needs     [len(detailSuffixes)]bool
	// whole and scale are the most digits that a Decimal has before and after its point.
	whole, scale int

	// at and detailAt are indexes in the file's schema.
	at       int
	detailAt [len(detailSuffixes)]int
}

func newParquetLayout() *parquetLayout {
	l := &parquetLayout{columns: map[string][]*exportColumn{}}
	l.add(partitionKey, entity.TypeString)
	l.add(rowKey, entity.TypeString)
	l.add(timestamp, entity.TypeDateTime)
	return l
}

func (l *parquetLayout) add(name string, typ entity.Type) *exportColumn {
	if name = strings.Clone(name); l.columns[name] == nil {
		l.names = append(l.names, name)
	}
	c := &exportColumn{typ: typ}
	l.columns[name], l.count = append(l.columns[name], c), l.count+1
	return c
}

func (l *parquetLayout) find(p entity.Property) *exportColumn {
	for _, c := range l.columns[p.Name] {
		if c.typ == p.Value.Type() {
			return c
		}
	}
	return nil
}

func (l *parquetLayout) see(p entity.Property) error {
	c, v := l.find(p), p.Value
	first := c == nil
	if first {
		c = l.add(p.Name, v.Type())
	}
	need := func(d detail, needed bool) {
		if needed && !c.needs[d] {
			c.needs[d], l.count = true, l.count+1
		}
	}
	switch {
	case c.typ.IsTime():
		need(nanosDetail, v.Ticks()%ticksPerMicro != 0)
		need(offsetDetail, c.typ == entity.TypeDateTimeOffset)
	case c.typ == entity.TypeDecimal:
		whole, fraction, _ := strings.Cut(strings.TrimLeft(v.Text(), "-0"), ".")
		need(scaleDetail, !first && len(fraction) != c.scale)
		c.whole, c.scale = max(c.whole, len(whole)), max(c.scale, len(fraction))
	case c.typ.IsFloat() && math.IsNaN(v.Float()), len(v.Text()) > longestBound:
		c.unbounded = true
	}
	if l.count > maxColumns {
		return errTooWideForParquet
	}
	return nil
}

// isText reports whether the column's Decimals are too unlike for any one scale.
func (c *exportColumn) isText() bool { return c.whole+c.scale > entity.MaxDecimalDigits }

func (c *exportColumn) node() parquet.Node {
	switch c.typ {
	case entity.TypeBoolean:
		return parquet.Leaf(parquet.BooleanType)
	case entity.TypeInt32:
		return parquet.Int(32)
	case entity.TypeInt64:
		return parquet.Int(64)
	case entity.TypeDouble:
		return parquet.Leaf(parquet.DoubleType)
	case entity.TypeSingle:
		return parquet.Leaf(parquet.FloatType)
	case entity.TypeDateTime, entity.TypeDateTimeOffset:
		return parquet.Timestamp(parquet.Microsecond)
	case entity.TypeGUID:
		return parquet.UUID()
	case entity.TypeBinary:
		return parquet.Leaf(parquet.ByteArrayType)
	case entity.TypeDecimal:
		if !c.isText() {
			return parquet.Decimal(c.scale, entity.MaxDecimalDigits, parquet.FixedLenByteArrayType(decimalBytes))
		}
	case entity.TypeString:
	}
	return parquet.String()
}

// options returns the file's schema among its writer's options, and gives each column its place.
func (l *parquetLayout) options() (options []parquet.WriterOption, width int) {
	var root orderedGroup
	place := func(name string, node parquet.Node) int {
		// Every reader knows the plain encoding, which is not the library's default for strings.
		root.fields = append(root.fields, parquet.Group{name: parquet.Optional(parquet.Encoded(node, &parquet.Plain))}.Fields()...)
		return len(root.fields) - 1
	}
	for _, property := range l.names {
		for _, c := range l.columns[property] {
			name := property
			if len(l.columns[property]) > 1 || c.isText() {
				name += "@" + c.typ.Name()
			}
			if c.at = place(name, c.node()); c.unbounded {
				options = append(options, parquet.SkipPageBounds(name))
			}
			for d, suffix := range detailSuffixes {
				if c.needs[d] && !c.isText() {
					c.detailAt[d] = place(name+suffix, parquet.Int(32))
				}
			}
		}
	}
	return append(options, parquet.NewSchema("entity", root)), len(root.fields)
}

// orderedGroup keeps its fields' order, where a [parquet.Group] sorts them.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func (g orderedGroup) Fields() []parquet.Field { return g.fields }
