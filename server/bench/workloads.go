package bench

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

const (
	// BatchRows and PageRows are the most that Azure allows.
	BatchRows, PageRows = 100, 1000
	shortScanRows       = 100
)

// Workload is a mix of operations.
type Workload struct {
	Name, Summary string

	main, other operation
	otherShare  float64
	traits
}

// operation returns how many entities it read or wrote.
type operation func(*worker, context.Context) (int, error)

type traits int

const (
	needsEntities traits = 1 << iota
	// longPartitions makes the default number of partitions one for each page of entities.
	longPartitions
	// skewed makes the default keys zipfian.
	skewed
	batches
	// ownsEntities means that each client needs entities that no other touches.
	ownsEntities
	readsRecent
	// indexed gives the table an index on what scans filter by.
	indexed
)

func (t traits) has(trait traits) bool { return t&trait != 0 }

// Workloads lists them all.
func Workloads() []Workload {
	type w = worker
	const ycsb = needsEntities | skewed
	return []Workload{
		{"insert", "inserts of new entities, in random key order", (*w).insert, nil, 0, 0},
		{"read", "point reads", (*w).read, nil, 0, needsEntities},
		{"update", "updates with If-Match, each client of its own entities", (*w).updateOwn, nil, 0, needsEntities | ownsEntities},
		{"merge", "merges of one property into an entity", (*w).merge, nil, 0, needsEntities},
		{"batch", "batches of 100 inserts", (*w).insertBatch, nil, 0, batches},
		{"page", "pages of 1,000 entities from one partition", (*w).page, nil, 0, needsEntities | longPartitions},
		{"scan", "scans across partitions, with a filter that matches 1%", (*w).filteredScan, nil, 0, needsEntities},
		{"indexed", "those scans, with an index on the property; only for Trestle", (*w).filteredScan, nil, 0, needsEntities | indexed},
		{"append", "inserts whose PartitionKey is the time", (*w).appendNow, nil, 0, 0},
		{"ycsb-a", "50% reads, 50% updates", (*w).read, (*w).overwrite, 0.5, ycsb},
		{"ycsb-b", "95% reads, 5% updates", (*w).read, (*w).overwrite, 0.05, ycsb},
		{"ycsb-c", "reads only", (*w).read, nil, 0, ycsb},
		{"ycsb-d", "95% reads of the latest entities, 5% inserts", (*w).readRecent, (*w).insert, 0.05, ycsb | readsRecent},
		{"ycsb-e", "95% scans of up to 100 entities, 5% inserts", (*w).shortScan, (*w).insert, 0.05, ycsb | longPartitions},
		{"ycsb-f", "50% reads, 50% reads followed by an update with If-Match", (*w).read, (*w).readModifyWrite, 0.5, ycsb},
	}
}

func findWorkload(name string) (Workload, error) {
	all := Workloads()
	if i := slices.IndexFunc(all, func(w Workload) bool { return w.Name == name }); i >= 0 {
		return all[i], nil
	}
	var names []string
	for _, w := range all {
		names = append(names, w.Name)
	}
	return Workload{}, fmt.Errorf("there is no workload %q: choose from %s", name, strings.Join(names, ", "))
}
