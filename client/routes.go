package client

import (
	"bytes"
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"

	"trestle/proto/keytext"
	"trestle/proto/tablepb"
)

// maxRoutes bounds the memory of a client that visits many tables. Beyond it, the client forgets them all.
const maxRoutes = 16 << 10

// routes is what the servers have said of where partitions are led. Any of it may be out of date, which costs only a hop.
type routes struct {
	mu      sync.RWMutex
	byTable map[string]*tableRoutes
	count   int
}

type tableRoutes struct {
	id, seed uint64
	// bySlot has the routes of each slot, sorted and apart.
	bySlot [][]*route
}

type route struct {
	node             string
	tableID, rangeID uint64
	// An empty end is no bound.
	start, end []byte
	// index is the latest that the range is known to have reached. A recent one spares the range a search for an earlier try.
	index atomic.Uint64
}

// routing of a nil route asks for one.
func (r *route) routing() *tablepb.Routing {
	if r == nil {
		return new(tablepb.Routing)
	}
	return &tablepb.Routing{Node: r.node, TableId: r.tableID, RangeId: r.rangeID}
}

func (r *route) endsAfter(partition []byte) bool {
	return len(r.end) == 0 || bytes.Compare(r.end, partition) > 0
}

func (t *tableRoutes) slotOf(partition []byte) *[]*route {
	return &t.bySlot[keytext.Slot(t.seed, len(t.bySlot), partition)]
}

// orderOf returns bytes that sort as a partition does among those of all tables.
func (t *tableRoutes) orderOf(partition []byte) []byte {
	slot := keytext.SlotByte(t.seed, len(t.bySlot), keytext.Slot(t.seed, len(t.bySlot), partition))
	return append(binary.BigEndian.AppendUint64([]byte{slot}, t.id), partition...)
}

// firstEndingAfter returns the index of the first route that holds a partition or comes after it.
func firstEndingAfter(slot []*route, partition []byte) int {
	i, _ := slices.BinarySearchFunc(slot, partition, func(r *route, partition []byte) int {
		if r.endsAfter(partition) {
			return 1
		}
		return -1
	})
	return i
}

// find returns the route of a partition, or nil.
func (r *routes) find(table, partitionKey string) *route {
	partition := keytext.Partition(partitionKey)
	r.mu.RLock()
	defer r.mu.RUnlock()
	t := r.byTable[table]
	if t == nil {
		return nil
	}
	slot := *t.slotOf(partition)
	if i := firstEndingAfter(slot, partition); i < len(slot) && bytes.Compare(slot[i].start, partition) <= 0 {
		return slot[i]
	}
	return nil
}

// deciding returns the route of the partition that is stored last, whose range decides a transaction, or nil.
// It passes over tables of which it knows nothing.
func (r *routes) deciding(keys []TableKey) *route {
	var last TableKey
	var greatest []byte
	r.mu.RLock()
	for _, key := range keys {
		if t := r.byTable[key.Table]; t != nil {
			if order := t.orderOf(keytext.Partition(key.PartitionKey)); bytes.Compare(order, greatest) > 0 {
				last, greatest = key, order
			}
		}
	}
	r.mu.RUnlock()
	return r.find(last.Table, last.PartitionKey)
}

// learn puts a route that came with a partition's call in place of those that it overlaps, and returns it or nil.
func (r *routes) learn(table, partitionKey string, given *tablepb.Route) *route {
	if given.GetSlots() == 0 || given.Slots > 256 {
		return nil
	}
	learned := &route{node: given.Node, tableID: given.TableId, rangeID: given.RangeId, start: given.Start, end: given.End}
	learned.index.Store(given.Index)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.count++; r.byTable == nil || r.count > maxRoutes {
		r.byTable, r.count = make(map[string]*tableRoutes), 1
	}
	t := r.byTable[table]
	if t == nil || t.id != given.TableId || t.seed != given.Seed {
		t = &tableRoutes{id: given.TableId, seed: given.Seed, bySlot: make([][]*route, given.Slots)}
		r.byTable[table] = t
	}
	slot := t.slotOf(keytext.Partition(partitionKey))
	from := firstEndingAfter(*slot, learned.start)
	to := from
	for to < len(*slot) && learned.endsAfter((*slot)[to].start) {
		to++
	}
	*slot = slices.Replace(*slot, from, to, learned)
	return learned
}

// forget drops a route that a server has called wrong.
func (r *routes) forget(table, partitionKey string, wrong *route) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t := r.byTable[table]; t != nil {
		slot := t.slotOf(keytext.Partition(partitionKey))
		*slot = slices.DeleteFunc(*slot, func(known *route) bool { return known == wrong })
	}
}

// routeOf returns the route of a partition, if one is known, and what to tell the server of it.
// Both are nil for a client that has only one node to call.
func (t *Table) routeOf(partitionKey string) (*route, *tablepb.Routing) {
	if !t.client.nodes.several() {
		return nil, nil
	}
	found := t.client.routes.find(t.name, partitionKey)
	return found, found.routing()
}

// routeOfTransaction is routeOf for the partition that decides a transaction.
func (c *Client) routeOfTransaction(keys []TableKey) (*route, *tablepb.Routing) {
	if !c.nodes.several() {
		return nil, nil
	}
	found := c.routes.deciding(keys)
	return found, found.routing()
}
