package main

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"os"
	"path/filepath"

	"trestle/server/bench"
)

// An encrypted node should keep this part of a plain one's rate.
const keptEncrypted = 0.9

// encryption measures a plain node and an encrypted one in turn. They have the least memory, so that reads miss the cache.
func (g *growth) encryption(ctx context.Context) error {
	data := bench.Dataset{EntitySize: bench.DefaultEntitySize, Partitions: g.entities / bench.PageRows}
	var sides []filledNode
	with := func(flags []string, then func(*server) error) error {
		return g.with(ctx, g.dev(1, append(flags, "--memory", "256MiB")...), func(s *server) error {
			return s.withTable(ctx, "grpc", data, func(t *bench.Table) error {
				if _, err := t.Preload(ctx, g.entities, bench.DefaultClients); err != nil {
					return err
				}
				sides = append(sides, filledNode{s, t})
				return then(s)
			})
		})
	}
	return with(nil, func(plain *server) error {
		key, keyFile := make([]byte, 32), filepath.Join(plain.dir, "keys")
		rand.Read(key)
		if err := os.WriteFile(keyFile, hex.AppendEncode(nil, key), 0o600); err != nil {
			return err
		}
		return with([]string{"--encryption-key-file", keyFile}, func(*server) error {
			err := rest(ctx, g.rest)
			for _, workload := range []string{"read", "page", "scan", "insert", "batch"} {
				if err == nil {
					err = g.compareSides(ctx, workload, sides)
				}
			}
			return err
		})
	})
}

type filledNode struct {
	*server
	table *bench.Table
}

func (g *growth) compareSides(ctx context.Context, workload string, sides []filledNode) error {
	var rates, cpu [2][]float64
	plan := g.plan(workload, bench.DefaultClients)
	// Nothing but the measured requests may fall between the two readings.
	plan.WarmUp, plan.SkipAudit = 0, true
	for round := range g.rounds {
		for _, i := range []int{round % 2, 1 - round%2} {
			var result bench.Result
			used, err := sides[i].costOf(ctx, func() (err error) {
				result, err = measure(ctx, sides[i].table, plan)
				return err
			})
			if err != nil {
				return err
			}
			g.noteErrors(workload, result)
			rates[i], cpu[i] = append(rates[i], result.OperationsPerSecond), append(cpu[i], 1e6*used.cpu/float64(result.Operations))
		}
	}
	g.note(workload+": plain", median(rates[0]), "/s")
	g.atLeast(workload+": encrypted against that", ratios(rates[1], rates[0]).Median, "times", keptEncrypted)
	g.note(workload+": the node's CPU for each, plain", median(cpu[0]), "us")
	g.note(workload+": encrypted against that CPU", ratios(cpu[1], cpu[0]).Median, "times")
	return nil
}
