package main

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"trestle/client"
	"trestle/proto/tablepb"
	"trestle/server/bench"
)

const (
	ledgerPartitions, ledgerRows = 256, 10_000
	bankAccounts, openingBalance = 10, 1 << 40

	// A transaction across two ranges may take so many times as long as a single write, and should keep this part of its rate.
	latencyAcrossRanges, keptAcrossRanges = 3, 0.25
)

// transactions measures each kind of transaction on three nodes: its latency with one client, and its rate with many.
func (g *growth) transactions(ctx context.Context) error {
	return g.with(ctx, g.dev(3, "--ranges", strconv.Itoa(3*rangesPerNode)), func(s *server) error {
		c, err := client.New(s.connectionString)
		if err != nil {
			return err
		}
		defer c.Close()
		l := &ledger{client: c, address: s.address(1)}
		if err := l.open(ctx); err != nil {
			return err
		}
		return errors.Join(g.compareTransactions(ctx, l), l.audit(ctx))
	})
}

func (g *growth) compareTransactions(ctx context.Context, l *ledger) error {
	const single, batch, oneRange, twoRanges = 0, 1, 2, 3
	table := l.client.Table(tableName)
	transact := func(operations []client.Operation) error { return errorOf(l.client.Transact(ctx, operations...)) }
	kinds := []struct {
		name    string
		request func() error
	}{
		single:    {"a single write", func() error { return errorOf(table.Batch(ctx, blindWrites(l.across(1))...)) }},
		batch:     {"a batch of 2", func() error { return errorOf(table.Batch(ctx, blindWrites(slices.Repeat(l.across(1), 2))...)) }},
		oneRange:  {"a transaction of 2 in one range", func() error { return transact(blindWrites(l.withinOneRange())) }},
		twoRanges: {"of 2 across two ranges", func() error { return transact(blindWrites(l.across(2))) }},
		{"of 100 across all ranges", func() error { return transact(blindWrites(l.across(100))) }},
		{"a transfer among 10 accounts", func() error { return transact(transfer()) }},
		{"a read transaction of 2", func() error { return l.read(ctx, l.across(2)) }},
		{"a read transaction of 100", func() error { return l.read(ctx, l.across(100)) }},
	}
	latencies, rates := make([][]float64, len(kinds)), make([][]float64, len(kinds))
	for range g.rounds {
		for i, kind := range kinds {
			// The load may have split a range.
			if err := l.locate(ctx); err != nil {
				return err
			}
			_, _, warmErr := repeat(bench.DefaultClients, g.warmUp, kind.request)
			_, rate, rateErr := repeat(bench.DefaultClients, g.duration, kind.request)
			alone, err := timeInTurn(1, g.duration, kind.request)
			if err := cmp.Or(warmErr, rateErr, err); err != nil {
				return fmt.Errorf("%s: %w", kind.name, err)
			}
			latencies[i], rates[i] = append(latencies[i], alone[0]), append(rates[i], rate)
		}
	}
	g.note("ranges", float64(len(l.byRange)), "")
	for i, kind := range kinds {
		g.note(kind.name+", median with one client", median(latencies[i]), "ms")
		g.note(fmt.Sprintf("%s, with %d clients", kind.name, bench.DefaultClients), median(rates[i]), "/s")
	}
	g.note("one range against a batch, latency", ratios(latencies[oneRange], latencies[batch]).Median, "times")
	g.note("one range against a batch, rate", ratios(rates[oneRange], rates[batch]).Median, "times")
	g.atMost("two ranges against a single write, latency", ratios(latencies[twoRanges], latencies[single]).Median, "times", latencyAcrossRanges)
	g.atLeast("two ranges against a single write, rate", ratios(rates[twoRanges], rates[single]).Median, "times", keptAcrossRanges)
	return nil
}

func errorOf[T any](_ T, err error) error { return err }

// blindWrites chooses a row in each partition, among so many that writers seldom meet.
func blindWrites(partitions []string) []client.Operation {
	operations, row := make([]client.Operation, len(partitions)), rand.IntN(ledgerRows)
	for i, partition := range partitions {
		e := client.Entity{PartitionKey: partition, RowKey: strconv.Itoa(row + i), Properties: []client.Property{{Name: "Amount", Value: row}}}
		operations[i] = client.InsertOrReplace(e).In(tableName)
	}
	return operations
}

func accountIn(partition string) client.TableKey {
	return client.TableKey{Table: tableName, PartitionKey: partition, RowKey: "account"}
}

func credit(account, amount int) client.Operation {
	key := accountIn(strconv.Itoa(account))
	return client.Patch(key.PartitionKey, key.RowKey).In(key.Table).Add("Balance", amount)
}

func transfer() []client.Operation {
	from := rand.IntN(bankAccounts)
	to := (from + 1 + rand.IntN(bankAccounts-1)) % bankAccounts
	return []client.Operation{credit(from, -1).If("Balance ge 1"), credit(to, 1)}
}

// ledger is a table with an account in each partition, and knows which partitions share a range.
type ledger struct {
	client  *client.Client
	address string
	byRange [][]string
}

func (l *ledger) open(ctx context.Context) error {
	err := l.client.CreateTable(ctx, tableName)
	for i := 0; i < ledgerPartitions && err == nil; i++ {
		_, err = l.client.Transact(ctx, credit(i, openingBalance))
	}
	return err
}

// locate calls a node itself, since the SDK keeps its routes private.
func (l *ledger) locate(ctx context.Context) error {
	conn, err := grpc.NewClient(l.address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer conn.Close()
	key, _ := base64.StdEncoding.DecodeString(tablepb.DevKey) // It is a constant.
	date := time.Now().Format(time.RFC3339)
	signature := tablepb.Sign(key, tablepb.StringToSign(tablepb.DevAccount, tablepb.TableService_Locate_FullMethodName, tableName, date))
	ctx = metadata.AppendToOutgoingContext(ctx, tablepb.AccountHeader, tablepb.DevAccount, tablepb.DateHeader, date, tablepb.SignatureHeader, signature)
	byRange := map[uint64][]string{}
	for i := range ledgerPartitions {
		found, err := tablepb.NewTableServiceClient(conn).Locate(ctx, &tablepb.LocateRequest{Table: tableName, PartitionKey: strconv.Itoa(i)})
		if err != nil {
			return err
		}
		byRange[found.Route.RangeId] = append(byRange[found.Route.RangeId], strconv.Itoa(i))
	}
	l.byRange = slices.Collect(maps.Values(byRange))
	return nil
}

// across returns different partitions, from each range in turn.
func (l *ledger) across(count int) (partitions []string) {
	order, offset := rand.Perm(len(l.byRange)), rand.IntN(ledgerPartitions)
	for depth := 0; len(partitions) < count; depth++ {
		for _, i := range order {
			if held := l.byRange[i]; depth < len(held) && len(partitions) < count {
				partitions = append(partitions, held[(offset+depth)%len(held)])
			}
		}
	}
	return partitions
}

func (l *ledger) withinOneRange() []string {
	held, offset := l.byRange[rand.IntN(len(l.byRange))], rand.IntN(ledgerPartitions)
	return []string{held[offset%len(held)], held[(offset+1)%len(held)]}
}

func (l *ledger) accounts(ctx context.Context, partitions []string) ([]*client.Entity, error) {
	keys := make([]client.TableKey, len(partitions))
	for i, partition := range partitions {
		keys[i] = accountIn(partition)
	}
	found, err := l.client.ReadTransaction(ctx, keys...)
	if slices.Contains(found, nil) {
		return nil, fmt.Errorf("%w: an account is missing", bench.ErrWrong)
	}
	return found, err
}

func (l *ledger) read(ctx context.Context, partitions []string) error {
	return errorOf(l.accounts(ctx, partitions))
}

func (l *ledger) audit(ctx context.Context) error {
	var partitions []string
	for i := range bankAccounts {
		partitions = append(partitions, strconv.Itoa(i))
	}
	accounts, err := l.accounts(ctx, partitions)
	var gained int64
	for _, account := range accounts {
		balance, _ := account.Get("Balance").(int64)
		gained += balance - openingBalance
	}
	if gained != 0 {
		return fmt.Errorf("%w: the bank has gained %d", bench.ErrWrong, gained)
	}
	return err
}
