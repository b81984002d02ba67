package model

import (
	"math"
	"math/rand/v2"
	"time"

	"trestle/client"
	"trestle/test/driver"
)

// The pools are small, so that requests collide, and awkward: some keys are prefixes of others,
// some need escaping, and the last few sort differently in UTF-8 and in UTF-16.
var (
	keyPool = []string{
		"", " ", "a", "a ", "aa", "ab", "b", "A", "'", "o''c", "%", "%41", "a+b&c=d", "(x),y", "é", "\uFFFD", "\uE000", "😀", "😀a", "\U00010000",
	}
	// boundPool holds what a filter can compare a key with, but no key can be.
	boundPool = []string{"a\x00", "a\x01", "a/", "\x00", "a\uFFFF", "\U0010FFFF", "az", "😁"}
	namePool  = []string{"A", "a", "B", "_c", "Größe"}
	valuePool = []any{
		"", "a", "o'c", "5", "true", "2024-05-17T09:30:00Z", "\uFFFD", "😀", "line\n\"two\"\x00",
		false, true,
		int32(math.MinInt32), int32(-1), int32(0), int32(5), int32(math.MaxInt32),
		int64(math.MinInt64), int64(0), int64(5), int64(1<<53 + 1), int64(math.MaxInt64),
		-1.5, 0.0, 5.0, 1e21, math.SmallestNonzeroFloat64, math.MaxFloat64,
		time.Date(1601, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(1969, 12, 31, 23, 59, 59, 999999900, time.UTC),
		time.Date(2024, 5, 17, 9, 30, 0, 0, time.UTC), time.Date(9999, 12, 31, 23, 59, 59, 999999900, time.UTC),
		client.GUID{},
		client.GUID{0: 0xff},
		client.GUID{3: 1},
		client.GUID{15: 0xab},
		[]byte{},
		[]byte{0},
		[]byte{0, 0xff},
		[]byte("a"),
	}
	// nonFinitePool holds values that have no literal.
	nonFinitePool = []any{math.NaN(), math.Inf(1), math.Inf(-1)}
	operatorPool  = []string{"eq", "ne", "lt", "le", "gt", "ge"}
	kindPool      = []driver.Kind{driver.Insert, driver.Replace, driver.Merge, driver.InsertOrReplace, driver.InsertOrMerge, driver.Delete}
)

// Source makes random requests that suit the state of a Table.
type Source struct {
	*rand.Rand
	table Table
}

// NewSource returns a source whose choices follow from the seed.
func NewSource(seed uint64, t Table) Source { return Source{rand.New(rand.NewPCG(seed, 0)), t} }

// Pick returns one of the items.
func Pick[T any](s Source, items []T) T { return items[s.IntN(len(items))] }

func (s Source) oneIn(n int) bool { return s.IntN(n) == 0 }

// Key returns a partition or row key.
func (s Source) Key() string { return Pick(s, keyPool) }

// Write returns one operation or a batch. About a third of them must be refused.
func (s Source) Write() []driver.Op {
	partition, count := s.Key(), Pick(s, []int{1, 1, 1, 2, 4, 12})
	ops := make([]driver.Op, count)
	for i, row := range s.Perm(len(keyPool))[:count] {
		// Rolling again until an operation would succeed lets long batches succeed too.
		for careful := !s.oneIn(2 * count); ; {
			ops[i] = s.op(partition, keyPool[row])
			if code, _ := s.table.Check(ops[i : i+1]); code == "" || !careful {
				break
			}
		}
	}
	switch last := &ops[count-1].Entity; s.IntN(20) {
	case 0:
		last.PartitionKey = s.Key()
	case 1:
		last.RowKey = ops[0].Entity.RowKey
	}
	return ops
}

func (s Source) op(partition, row string) driver.Op {
	op := driver.Op{Kind: Pick(s, kindPool), Entity: client.Entity{PartitionKey: partition, RowKey: row}}
	for range s.IntN(len(namePool) + 1) {
		pool := valuePool
		if s.oneIn(25) {
			pool = nonFinitePool
		}
		op.Entity.Set(Pick(s, namePool), Pick(s, pool))
	}
	if op.Kind.Conditional() {
		op.IfMatch = Pick(s, []client.ETag{client.AnyETag, `W/"datetime'2020-01-01T00%3A00%3A00Z'"`})
		// Another entity's ETag is usually stale, but not if one batch wrote both.
		if e, ok := s.table.Get(partition, Pick(s, []string{row, row, s.Key()})); ok && !s.oneIn(4) {
			op.IfMatch = e.ETag
		}
	}
	return op
}

// Select returns some property names, or none.
func (s Source) Select() (names []string) {
	if s.oneIn(3) {
		for _, i := range s.Perm(len(namePool))[:1+s.IntN(3)] {
			names = append(names, namePool[i])
		}
	}
	return names
}

// Filter returns a condition, which is often one that a server would turn into key bounds.
func (s Source) Filter() Filter {
	switch s.IntN(10) {
	case 0:
		return Everything
	case 1, 2:
		return and(comparison("PartitionKey", "eq", s.Key(), false), s.filter(2))
	case 3:
		return or(s.keyRange("PartitionKey"), and(s.keyRange("PartitionKey"), s.keyRange("RowKey")))
	default:
		return s.filter(3)
	}
}

func (s Source) keyRange(name string) Filter {
	return and(comparison(name, Pick(s, []string{"gt", "ge"}), s.Key(), false), comparison(name, Pick(s, []string{"lt", "le"}), s.Key(), false))
}

func (s Source) filter(depth int) Filter {
	switch choice := s.IntN(7); {
	case depth == 0 || choice < 2:
		return s.comparison()
	case choice == 2:
		return not(s.filter(depth - 1))
	case choice < 5:
		return and(s.filter(depth-1), s.filter(depth-1))
	default:
		return or(s.filter(depth-1), s.filter(depth-1))
	}
}

func (s Source) comparison() Filter {
	name, constant := Pick(s, namePool), Pick(s, valuePool)
	switch s.IntN(12) {
	case 0, 1, 2, 3:
		name, constant = Pick(s, []string{"PartitionKey", "RowKey"}), s.Key()
	case 4:
		name, constant = Pick(s, []string{"PartitionKey", "RowKey"}), Pick(s, boundPool)
	case 5:
		name = Pick(s, []string{"PartitionKey", "RowKey", "Timestamp", "Absent"})
	case 6:
		if e, ok := s.table.Get(s.Key(), s.Key()); ok {
			name, constant = "Timestamp", e.Timestamp
		}
	}
	return comparison(name, Pick(s, operatorPool), constant, s.oneIn(8))
}
