package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"trestle/server/bench"
)

// keyPattern gives the key of an entity that is written at a time. The suffix makes a RowKey unique.
type keyPattern struct {
	name string
	key  func(now time.Time, suffix string) (partition, row string)
}

func rising(n int64) string  { return fmt.Sprintf("%019d", n) }
func falling(n int64) string { return rising(math.MaxInt64 - n) }

// The others are set against the first.
var keyPatterns = []keyPattern{
	{"random keys", func(_ time.Time, suffix string) (string, string) { return rising(rand.Int64()), suffix }},
	{"append, a partition a millisecond", func(now time.Time, suffix string) (string, string) {
		return rising(now.UnixMilli()), rising(now.UnixNano()) + suffix
	}},
	{"prepend, a partition a millisecond", func(now time.Time, suffix string) (string, string) {
		return falling(now.UnixMilli()), falling(now.UnixNano()) + suffix
	}},
	{"log data, a partition a second", func(now time.Time, suffix string) (string, string) {
		return now.UTC().Format("20060102T150405"), logRow(now, suffix)
	}},
	{"append, one partition", func(now time.Time, suffix string) (string, string) { return "all", rising(now.UnixNano()) + suffix }},
	{"prepend, one partition", func(now time.Time, suffix string) (string, string) { return "all", falling(now.UnixNano()) + suffix }},
	{"log data, one partition", func(now time.Time, suffix string) (string, string) { return "today", logRow(now, suffix) }},
}

// logRow is a message of one of 100 sources.
func logRow(now time.Time, suffix string) string {
	return fmt.Sprintf("%02d-%s%s", rand.IntN(100), rising(now.UnixNano()), suffix)
}

func (g *growth) patterns(ctx context.Context) error {
	var random float64
	for i, pattern := range keyPatterns {
		err := g.with(ctx, g.dev(3, "--ranges", strconv.Itoa(manyRanges)), func(s *server) error {
			s.rewriteRows(func(row *bench.Row) { row.Partition, row.Row = pattern.key(time.Now(), row.Row) })
			plan := g.plan("insert", bench.DefaultClients)
			plan.SkipAudit = true
			var result bench.Result
			err := s.withTable(ctx, "grpc", onePartition, func(t *bench.Table) (err error) {
				result, err = measure(ctx, t, plan)
				return err
			})
			if err != nil {
				return err
			}
			g.note(pattern.name+": inserts", result.OperationsPerSecond, "/s")
			g.noteErrors(pattern.name, result)
			if i == 0 {
				random = result.OperationsPerSecond
			} else {
				g.note(pattern.name+": against random keys", result.OperationsPerSecond/random, "times")
			}
			shares, err := g.rangeShares(ctx, s)
			if err == nil {
				g.note(fmt.Sprintf("%s: the busiest of %d ranges", pattern.name, len(shares)), slices.Max(shares), "%")
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
