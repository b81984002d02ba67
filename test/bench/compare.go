package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"time"

	"trestle/server/bench"
)

// leastRounds is the fewest from which results are written to a file.
const leastRounds = 5

var (
	onePartition   = bench.Dataset{EntitySize: bench.DefaultEntitySize, Partitions: 1}
	manyPartitions = bench.Dataset{EntitySize: bench.DefaultEntitySize, Partitions: 100}
)

// work is a row of the comparison.
type work struct {
	workload, title string
	clients         int
	data            bench.Dataset
	// targets holds the least ratio to the peer, by protocol.
	targets map[string]float64
}

var works = []work{
	{"insert", "Inserts", bench.DefaultClients, manyPartitions, map[string]float64{"rest": 4, "grpc": 1.5}},
	{"read", "Point reads", bench.DefaultClients, manyPartitions, map[string]float64{"rest": 8, "grpc": 1.5}},
	{"batch", "Entities in batches of 100", bench.DefaultClients, manyPartitions, map[string]float64{"rest": 4, "grpc": 1.5}},
	{"page", "A page of 1,000, one client", 1, onePartition, map[string]float64{"rest": 4, "grpc": 1}},
}

// match sets Trestle against a peer.
type match struct {
	protocol, title, peerName string
	nodes                     int
	peer                      system
}

type comparer struct {
	lab
	rounds           int
	warmUp, duration time.Duration
}

func runCompare(ctx context.Context, args []string) error {
	var c comparer
	flags := flag.NewFlagSet("compare", flag.ExitOnError)
	c.register(flags)
	flags.IntVar(&c.rounds, "rounds", leastRounds, "measure everything `N` times")
	flags.DurationVar(&c.duration, "duration", 3*time.Second, "the length of each measurement")
	flags.DurationVar(&c.warmUp, "warm-up", time.Second, "the load before each measurement")
	rowList := flags.String("rows", "", "only these `ROWS`: insert,read,batch,page")
	protocolList := flags.String("protocols", "", "only these `PROTOCOLS`: rest (against Azurite),grpc (against etcd)")
	jsonPath := flags.String("json", "", "write the results to `FILE`.json, and their chart to FILE.svg")
	if err := parseFlags(flags, args); err != nil {
		return err
	}
	rows, rowErr := choose(*rowList, works, func(w work) string { return w.workload })
	matches, matchErr := choose(*protocolList, []match{
		{"rest", "One durable node over REST, against Azurite in memory", "Azurite", 1, c.startAzurite},
		{"grpc", "Three nodes over gRPC, against three of etcd", "etcd", etcdNodes, startEtcd},
	}, func(m match) string { return m.protocol })
	if err := errors.Join(rowErr, matchErr); err != nil {
		return err
	}
	if c.rounds < 1 || *jsonPath != "" && c.rounds < leastRounds {
		return fmt.Errorf("-rounds must be at least 1, and with -json at least %d", leastRounds)
	}

	r := report{
		Setting: c.describe(), Rounds: c.rounds, Seconds: c.duration.Seconds(), WarmUpSeconds: c.warmUp.Seconds(),
		EntitySize: bench.DefaultEntitySize, Preloaded: bench.DefaultEntities,
	}
	var err error
	if r.Tables, err = c.compare(ctx, matches, rows); err != nil {
		return err
	}
	if err := r.print(os.Stdout); err != nil || *jsonPath == "" {
		return err
	}
	if err := writeJSON(*jsonPath, r); err != nil {
		return err
	}
	return drawChartOf(*jsonPath)
}

// compare measures Trestle and its peer one straight after the other, and lets them take turns to go first.
// The machine's speed drifts, but it is then much the same on both sides of each ratio.
func (c *comparer) compare(ctx context.Context, matches []match, rows []work) ([]table, error) {
	tables := make([]table, len(matches))
	for i, m := range matches {
		tables[i] = table{Protocol: m.protocol, Title: m.title, Peer: m.peerName}
		for _, w := range rows {
			tables[i].Rows = append(tables[i].Rows, row{Workload: w.workload, Title: w.title, Clients: w.clients, Target: w.targets[m.protocol]})
		}
	}
	for round := range c.rounds {
		for i, m := range matches {
			for j, w := range rows {
				r := &tables[i].Rows[j]
				if err := c.measureRow(ctx, round, m, w, r); err != nil {
					return nil, err
				}
				r.summarize()
			}
		}
	}
	return tables, nil
}

func (c *comparer) measureRow(ctx context.Context, round int, m match, w work, r *row) error {
	type side struct {
		name  string
		start system
		into  *series
	}
	sides := []side{{"Trestle", c.dev(m.nodes), &r.Trestle}, {m.peerName, m.peer, &r.Peer}}
	if round%2 == 1 {
		slices.Reverse(sides)
	}
	if m.protocol == "rest" {
		r.Ceiling = cmp.Or(r.Ceiling, new(series))
		sides = append(sides, side{"ceiling", startCeiling, r.Ceiling})
	}
	for _, side := range sides {
		plan, data := bench.Plan{Workload: w.workload, Clients: w.clients, WarmUp: c.warmUp, Duration: c.duration}, w.data
		if side.into == r.Ceiling {
			// It is only for scale, and has no background work to finish.
			plan.WarmUp, plan.Duration, plan.SkipAudit, data = c.warmUp/10, c.duration/3, true, onePartition
		}
		err := c.with(ctx, side.start, func(s *server) error {
			if w.clients < m.nodes {
				s.scanInTurn(m.nodes)
			}
			result, err := s.measure(ctx, m.protocol, data, plan)
			if err == nil {
				side.into.add(result.Stats)
				fmt.Fprintf(os.Stderr, "round %d/%d  %s %-6s  %-7s %8.0f entities/s  p99 %7.1f ms  %d errors %s\n", round+1, c.rounds,
					m.protocol, w.workload, side.name, result.EntitiesPerSecond, result.Latency.P99, result.Errors, result.FirstError)
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("%s, %s over %s: %w", side.name, w.workload, m.protocol, err)
		}
	}
	return nil
}

// measure runs a plan on a new table of the default size. A wrong answer is an error.
func (s *server) measure(ctx context.Context, protocol string, data bench.Dataset, plan bench.Plan) (result bench.Result, err error) {
	err = s.withTable(ctx, protocol, data, func(t *bench.Table) error {
		if _, err := t.Preload(ctx, bench.DefaultEntities, bench.DefaultClients); err != nil {
			return err
		}
		result, err = measure(ctx, t, plan)
		return err
	})
	return result, err
}

func measure(ctx context.Context, t *bench.Table, plan bench.Plan) (bench.Result, error) {
	result, err := t.Measure(ctx, plan)
	return result, cmp.Or(err, result.Err())
}

// scanInTurn has each client ask every node in turn. Otherwise a lone client's speed would hang on whether its
// one node happened to be the leader.
func (s *server) scanInTurn(nodes int) {
	open := s.open
	s.open = func(protocol string) (bench.Store, error) {
		store, err := open(protocol)
		return turningStore{store, nodes}, err
	}
}

type turningStore struct {
	bench.Store
	nodes int
}

func (s turningStore) Session(client int) bench.Session {
	turning := new(turningSession)
	for node := range s.nodes {
		turning.all = append(turning.all, s.Store.Session(client+node))
	}
	turning.Session = turning.all[0]
	return turning
}

type turningSession struct {
	bench.Session
	all   []bench.Session
	turns int
}

func (s *turningSession) Scan(ctx context.Context, query bench.Query, visit func(*bench.Row) error) error {
	s.turns++
	return s.all[s.turns%len(s.all)].Scan(ctx, query, visit)
}

func (s *turningSession) Close() {
	for _, session := range s.all {
		session.Close()
	}
}
