package monitor

import (
	"hash/maphash"
	"strings"
	"sync/atomic"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/filter"
	"trestle/proto/registry"
	"trestle/router"
)

const (
	// A workload has the period under way and those before it, and so goes back at least FullWindow.
	periodLength, periods = 10 * time.Minute, 6
	// FullWindow is the least that the figures of a node that has been up for long go back.
	FullWindow = (periods - 1) * periodLength

	// A longer shape is cut, and ends with an ellipsis.
	maxShapeBytes = 1000
	// No table's name is longer.
	maxTableBytes = 63
	// A report has this many of each list by time, and as many by failures.
	reportedUsages = 200
)

// Workload adds up a node's recent requests by account, table and shape of query, in a fixed amount of memory.
//
// It keeps only the names of accounts and tables that exist, and the shapes of valid filters, since anything else
// that a client sends may be data or a secret. All who prove no account share one tally, which takes nobody's place.
type Workload struct {
	catalog *registry.Registry
	seed    maphash.Seed
	began   time.Time
	ring    [periods]atomic.Pointer[period]
}

type period struct {
	number                    int64
	strangers                 tally
	accounts, tables, queries heaviest
}

// NewWorkload returns one that has no request yet.
func NewWorkload(catalog *registry.Registry) *Workload {
	return &Workload{catalog: catalog, seed: maphash.MakeSeed(), began: time.Now()}
}

func (w *Workload) current() *period {
	number := int64(time.Since(w.began) / periodLength)
	place := &w.ring[number%periods]
	if p := place.Load(); p == nil || p.number < number {
		place.CompareAndSwap(p, &period{number: number})
	}
	return place.Load()
}

func (w *Workload) add(req *Request, slow bool) {
	// A probe is nobody's work, and a write that was sent back comes again.
	if req.Anonymous || req.Misrouted {
		return
	}
	p, o := w.current(), outcome{max(0, req.work()), req.status(), slow, req.RowsScanned, req.RowsReturned}
	if req.Account == "" {
		p.strangers.add(&o)
		return
	}
	account := maphash.String(w.seed, req.Account)
	p.accounts.add(account, &o, func() (usageName, bool) {
		record := w.catalog.Account(req.Account)
		return usageName{account: record.GetName()}, record != nil
	})
	switch {
	case req.Failure != nil && req.Failure.Code == errcode.TableNotFound:
	case req.Operation == Transaction || req.Operation == ReadTransaction:
		for table := range strings.SplitSeq(req.Table, ",") {
			w.addToTable(p, account, req, table, &o)
		}
	default:
		w.addToTable(p, account, req, req.Table, &o)
	}
}

func (w *Workload) addToTable(p *period, account uint64, req *Request, table string, o *outcome) {
	if table == "" || len(table) > maxTableBytes {
		return
	}
	var folded [maxTableBytes]byte
	for i := range len(table) {
		if folded[i] = table[i]; 'A' <= table[i] && table[i] <= 'Z' {
			folded[i] += 'a' - 'A'
		}
	}
	hash := account ^ maphash.Bytes(w.seed, folded[:len(table)])*31
	p.tables.add(hash, o, func() (usageName, bool) { return w.nameTable(req.Account, table) })
	if req.scans {
		w.addQuery(p, hash, req, o)
	}
}

// nameTable uses the catalog's strings, since a request's may be parts of a large buffer.
func (w *Workload) nameTable(account, table string) (usageName, bool) {
	record := w.catalog.Table(account, table)
	return usageName{account: record.GetAccount(), table: record.GetName()}, record != nil
}

func (w *Workload) addQuery(p *period, table uint64, req *Request, o *outcome) {
	var buffer [maxShapeBytes]byte
	shape, scanned := filter.AppendShape(buffer[:0], req.Filter, maxShapeBytes)
	if !scanned {
		return
	}
	type query struct {
		table, shape, order uint64
		past                bool
	}
	hash := maphash.Comparable(w.seed, query{table, maphash.Bytes(w.seed, shape), maphash.String(w.seed, req.orderBy), req.past})
	p.queries.add(hash, o, func() (usageName, bool) {
		name, exists := w.nameTable(req.Account, req.Table)
		order, err := router.ParseOrder(req.orderBy, entity.Rules{}, false)
		if !exists || err != nil || !filter.IsValid(req.Filter) {
			return usageName{}, false
		}
		if name.filter, name.past = string(shape), req.past; len(shape) == maxShapeBytes {
			name.filter = strings.ToValidUTF8(name.filter, "") + "…"
		}
		if name.orderBy = strings.Clone(order.GetProperty()); order.GetDescending() {
			name.orderBy += " desc"
		}
		return name, true
	})
}

// Report returns the heaviest of each list.
func (w *Workload) Report() *clusterpb.WorkloadResponse {
	age := time.Since(w.began)
	first := max(0, int64(age/periodLength)-periods+1)
	var parts []*clusterpb.WorkloadResponse
	for i := range w.ring {
		p := w.ring[i].Load()
		if p == nil || p.number < first {
			continue
		}
		part := &clusterpb.WorkloadResponse{
			Accounts: p.accounts.usages(), Tables: p.tables.usages(), Queries: p.queries.usages(),
			Partial: p.accounts.partial.Load() || p.tables.partial.Load() || p.queries.partial.Load(),
		}
		if strangers := p.strangers.usage(); strangers.Requests > 0 {
			part.Accounts = append(part.Accounts, strangers)
		}
		parts = append(parts, part)
	}
	report := MergeWorkloads(parts)
	report.Window = int64(age - time.Duration(first)*periodLength)
	for _, list := range []*[]*clusterpb.Usage{&report.Accounts, &report.Tables, &report.Queries} {
		kept := Heaviest(*list, reportedUsages)
		report.Partial, *list = report.Partial || len(kept) < len(*list), kept
	}
	return report
}
