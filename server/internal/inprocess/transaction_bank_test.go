package inprocess

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/partition"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
	"trestle/router"
	"trestle/test/must"
)

const (
	otherTable = "others"
	opening    = 100
	// A request that should wait for a lock is given up after this long. On a slow machine that proves less, but fails nothing.
	lockedOut = 150 * time.Millisecond
)

// bank is a cluster of three ranges with an account in each, and a clock that can be moved.
// A transfer locks the first two accounts, and is decided with the third. The second is in a table of its own.
type bank struct {
	*cluster
	accounts    []router.TableKey
	passed      atomic.Int64
	coordinator coordinator
}

func newBank(t *testing.T, nodes int, options ...func(*partition.Config)) *bank {
	b := new(bank)
	settings := partition.Config{Clock: b.now, Coordinator: &b.coordinator}
	for _, option := range options {
		option(&settings)
	}
	b.cluster = newCluster(t, nodes, 3, settings)
	b.coordinator.join(b.cluster)
	must.OK(t, b.router.CreateTable(t.Context(), account, otherTable))
	for i, table := range []string{tableName, otherTable, tableName} {
		b.accounts = append(b.accounts, b.keyIn(table, i+1, "account"))
	}
	b.open()
	return b
}

// coordinator is the router through which the nodes settle locks. It hears of no split or merge from the test's own requests.
type coordinator struct {
	*router.Router
	// looks counts the sweeps that have found a decision old, and asked for its locks.
	looks atomic.Int64
}

func (c *coordinator) join(cluster *cluster) {
	c.Router = router.New(router.Config{Cluster: cluster})
	cluster.t.Cleanup(c.Close)
}

func (c *coordinator) OldestLock(ctx context.Context, spans keys.Spans) (entity.Ticks, error) {
	defer c.looks.Add(1)
	// A range that is down would hold each sweep up for seconds.
	ctx, cancel := context.WithTimeout(ctx, lockedOut)
	defer cancel()
	return c.Router.OldestLock(ctx, spans)
}

// newBankWithHistory also has an index on the balances.
func newBankWithHistory(t *testing.T, nodes int) *bank {
	b := newBank(t, nodes)
	b.keepHistories()
	return b
}

func (b *bank) keepHistories() {
	for _, table := range []string{tableName, otherTable} {
		must.OK(b.t, b.router.SetHistory(b.t.Context(), account, table, day))
		b.createIndexes(table, "N")
	}
}

// confineOtherTable makes the second account's table anew with one slot, so that it has no keys in the decision's range.
func (b *bank) confineOtherTable() {
	for confined := false; !confined; confined = keys.EvenSpans(3)[1].Contains(b.stored(b.accounts[1])) {
		must.OK(b.t, b.router.DeleteTable(b.t.Context(), account, otherTable))
		must.OK(b.t, b.router.CreateTableWith(b.t.Context(), account, otherTable, entity.Rules{}, 1))
	}
	b.open()
}

func (b *bank) now() time.Time { return time.Now().Add(time.Duration(b.passed.Load())) }

func (b *bank) pass(d time.Duration) { b.passed.Add(int64(d)) }

func (b *bank) open() {
	for _, key := range b.accounts {
		must.OK(b.t, b.put(b.t.Context(), key, op(entity.InsertOrReplace, "", "", opening)))
	}
}

// keyIn returns a key whose partition is in one of the three ranges that the bank began with.
func (b *bank) keyIn(table string, rangeID int, prefix string) router.TableKey {
	for i := 0; ; i++ {
		key := router.TableKey{Table: table, Key: router.Key{PartitionKey: fmt.Sprint(prefix, rangeID, "-", i), RowKey: "a"}}
		if keys.EvenSpans(3)[rangeID-1].Contains(b.stored(key)) {
			return key
		}
	}
}

func (b *bank) stored(key router.TableKey) []byte {
	table := must.Get(b.router.Table(b.t.Context(), account, key.Table))
	return keys.TableOf(table.Layout).Key(keys.Position(key.PartitionKey, key.RowKey))
}

// put is a plain write.
func (b *bank) put(ctx context.Context, key router.TableKey, op entity.Op) error {
	op.Entity.PartitionKey, op.Entity.RowKey = key.PartitionKey, key.RowKey
	return must.ErrorOf(b.router.Write(ctx, account, key.Table, []entity.Op{op}))
}

func add(n int) entity.Op {
	return entity.Op{Kind: entity.Update, Add: []entity.Property{{Name: "N", Value: entity.Int32(int32(n))}}}
}

func provided(condition string, op entity.Op) entity.Op {
	op.Condition = condition
	return op
}

// transaction has one operation for each key.
func transaction(token string, on []router.TableKey, ops ...entity.Op) router.Transaction {
	t := router.Transaction{Token: token, Ops: ops}
	for i, key := range on {
		t.Tables, ops[i].Entity.PartitionKey, ops[i].Entity.RowKey = append(t.Tables, key.Table), key.PartitionKey, key.RowKey
	}
	return t
}

// transfer has the first account pay 1 to each of the others.
func (b *bank) transfer(token string) router.Transaction {
	return transaction(token, b.accounts, provided("N ge 2", add(-2)), add(1), add(1))
}

func afterTransfers(n int64) []int64 { return []int64{opening - 2*n, opening + n, opening + n} }

func (b *bank) transact(t router.Transaction) (router.Transacted, error) {
	return b.router.Transact(b.t.Context(), account, t)
}

// commit is for a transaction that has to succeed.
func (b *bank) commit(t router.Transaction) entity.Ticks {
	b.t.Helper()
	done, err := b.transact(t)
	must.OK(b.t, err)
	return done.Timestamp
}

// missing is the balance of an account that does not exist.
const missing = -1

func balanceOf(e *entity.Entity) int64 {
	if e == nil {
		return missing
	}
	return e.Properties[slices.IndexFunc(e.Properties, func(p entity.Property) bool { return p.Name == "N" })].Value.Int()
}

func balancesOf(entities []*entity.Entity) (balances []int64) {
	for _, e := range entities {
		balances = append(balances, balanceOf(e))
	}
	return balances
}

// get returns nil for an entity that is missing.
func (b *bank) get(key router.TableKey) *entity.Entity {
	b.t.Helper()
	e, err := b.router.Get(b.t.Context(), account, key.Table, key.PartitionKey, key.RowKey, nil)
	if errcode.Is(err, errcode.ResourceNotFound) {
		return nil
	}
	must.OK(b.t, err)
	return &e
}

// balances reads the accounts with plain gets.
func (b *bank) balances() (balances []int64) {
	b.t.Helper()
	for _, key := range b.accounts {
		balances = append(balances, balanceOf(b.get(key)))
	}
	return balances
}

func (b *bank) hasLocks() bool {
	b.t.Helper()
	oldest, err := b.router.OldestLock(b.t.Context(), keys.Spans{keys.AllEntities()})
	must.OK(b.t, err)
	return oldest != entity.Never
}

func (b *bank) awaitNoLocks() {
	b.t.Helper()
	must.Await(b.t, "no lock is left", func() bool { return !b.hasLocks() })
}

// wantOneTransfer is for the end of a test. Whatever has become of the transfer, its token must now have it happen once, at one time.
func (b *bank) wantOneTransfer(token string) entity.Ticks {
	b.t.Helper()
	at := b.commit(b.transfer(token))
	for i, key := range b.accounts {
		if e := b.get(key); balanceOf(e) != afterTransfers(1)[i] || e.Timestamp != at {
			b.t.Errorf("after one transfer at %v, account %d is %v", at, i, e)
		}
	}
	b.awaitNoLocks()
	b.verify()
	return at
}

// wantInHistory checks that the accounts' only updates are those of one transfer.
func (b *bank) wantInHistory(at entity.Ticks) {
	b.t.Helper()
	var updates []string
	for _, table := range []string{tableName, otherTable} {
		changes, err := b.feed(b.t.Context(), table)
		must.OK(b.t, err)
		for _, change := range changes {
			if change.Kind == entity.Updated {
				updates = append(updates, fmt.Sprint(change.PartitionKey, change.Time, balanceOf(change.Old), balanceOf(change.New)))
			}
		}
	}
	var want []string
	for i, key := range b.accounts {
		want = append(want, fmt.Sprint(key.PartitionKey, at, opening, afterTransfers(1)[i]))
		for n, moment := range []entity.Ticks{at - 1, at} {
			e, err := b.router.GetAsOf(b.t.Context(), account, key.Table, key.PartitionKey, key.RowKey, nil, moment)
			must.OK(b.t, err)
			must.Equal(b.t, balanceOf(&e), afterTransfers(int64(n))[i])
		}
	}
	slices.Sort(updates)
	must.Equal(b.t, updates, want)
}

// feed returns all of a table's changes that have been acknowledged.
func (b *bank) feed(ctx context.Context, table string) (changes []router.Change, err error) {
	var head entity.Ticks
	for q := (router.FeedQuery{}); ; {
		page, err := b.router.Changes(ctx, account, table, q)
		if head, q.Cursor, changes = cmp.Or(head, page.Head), page.Cursor, append(changes, page.Changes...); err != nil || page.Through >= head {
			return changes, err
		}
	}
}

// readers has every way to read an account, in a table with history and an index.
func (b *bank) readers(key router.TableKey) map[string]func(context.Context) (*entity.Entity, error) {
	query := func(q router.Query) func(context.Context) (*entity.Entity, error) {
		return func(ctx context.Context) (*entity.Entity, error) {
			page, err := b.router.Query(ctx, account, key.Table, q)
			if i := slices.IndexFunc(page.Entities, func(e entity.Entity) bool { return e.PartitionKey == key.PartitionKey }); i >= 0 {
				return &page.Entities[i], err
			} else if err == nil && page.Next != (router.Token{}) {
				err = errcode.New(errcode.ServerBusy, "The page has run out of time.")
			}
			return nil, err
		}
	}
	now, inPartition := entity.TicksOf(b.now()), fmt.Sprintf("PartitionKey eq '%s'", key.PartitionKey)
	return map[string]func(context.Context) (*entity.Entity, error){
		"a page":              query(router.Query{Filter: inPartition}),
		"a page by an index":  query(router.Query{Filter: inPartition + " and (N eq 98 or N eq 100 or N eq 101)"}),
		"a scan":              query(router.Query{}),
		"a scan in an order":  query(router.Query{OrderBy: "N"}),
		"a scan of the past":  query(router.Query{AsOf: &now}),
		"a query for its key": query(router.Query{Filter: inPartition + " and RowKey eq 'a'"}),
		"a get": func(ctx context.Context) (*entity.Entity, error) {
			e, err := b.router.Get(ctx, account, key.Table, key.PartitionKey, key.RowKey, nil)
			return &e, err
		},
		"a get of the past": func(ctx context.Context) (*entity.Entity, error) {
			e, err := b.router.GetAsOf(ctx, account, key.Table, key.PartitionKey, key.RowKey, nil, now)
			return &e, err
		},
		"a read transaction": func(ctx context.Context) (*entity.Entity, error) {
			found, err := b.router.ReadTransaction(ctx, account, []router.TableKey{key})
			return cmp.Or(found...), err
		},
		"the feed": func(ctx context.Context) (last *entity.Entity, err error) {
			changes, err := b.feed(ctx, key.Table)
			for _, change := range changes {
				if change.PartitionKey == key.PartitionKey {
					last = change.New
				}
			}
			return last, err
		},
	}
}

func ranOutOfTime(err error) bool {
	return errcode.Is(err, errcode.ServerBusy) || errcode.Is(err, errcode.OperationTimedOut)
}

// wantNoReadOfOld is for when a transfer has committed. Each read must wait for its locks, or see it.
func (b *bank) wantNoReadOfOld() {
	ctx, cancel := context.WithTimeout(b.t.Context(), lockedOut)
	defer cancel()
	var reading sync.WaitGroup
	defer reading.Wait()
	for i, key := range b.accounts[:2] {
		for name, read := range b.readers(key) {
			reading.Go(func() {
				if e, err := read(ctx); !ranOutOfTime(err) && (err != nil || balanceOf(e) != afterTransfers(1)[i]) {
					b.t.Errorf("after the commit, %s has account %d as %v, %v", name, i, e, err)
				}
			})
		}
	}
}

// wantLocked checks that a write of a key waits, unless the test has been so slow that the locks are gone.
func (b *bank) wantLocked(key router.TableKey) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.t.Context(), lockedOut)
	defer cancel()
	// This does nothing, whenever it lands.
	if err := b.put(ctx, key, provided("N lt 0", add(1))); !ranOutOfTime(err) && b.hasLocks() {
		b.t.Errorf("a write of the locked %v was judged at once: %v", key, err)
	}
}

// splitBefore starts a new range with a key's partition, and returns its id.
func (b *bank) splitBefore(key router.TableKey) uint64 {
	b.t.Helper()
	ctx, start := b.t.Context(), keys.PartitionKeys(b.stored(key)).Start
	parent, _, err := b.router.LeaderOf(ctx, start)
	must.OK(b.t, err)
	child := must.Get(b.router.ChangeCatalog(ctx, &clusterpb.Command{Kind: &clusterpb.Command_AllocateId{AllocateId: &clusterpb.AllocateId{}}})).Number
	split := &clusterpb.Split{Key: start, ChildId: child, Generation: b.state(parent).Range.Generation}
	must.Get(b.router.CallRange(ctx, parent, &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_Command{Command: &clusterpb.Command{Kind: &clusterpb.Command_Split{Split: split}}}}))
	b.leader(child)
	return child
}

// move takes a range whose only replica is on node 1 to node 2, which gets it by a snapshot.
func (c *cluster) move(rangeID uint64) {
	c.t.Helper()
	if c.node("2") == nil {
		c.start("2", vfs.NewCrashableMem())
	}
	old := c.state(rangeID).Range.MemberOn("1")
	c.changeMembersOf(rangeID, &clusterpb.Member{Node: "2", Replica: 50}, false)
	must.Await(c.t, "node 2 has the range", func() bool { return c.locate("2", rangeID).GetRange() != nil })
	c.changeMembersOf(rangeID, &clusterpb.Member{Node: "2", Replica: 50, Voter: true}, false)
	c.leadFrom("2", rangeID)
	c.changeMembersOf(rangeID, old, true)
}

// together runs subtests all at once, which suits those that mostly wait for a leader to settle a lock.
func together[T any](t *testing.T, cases map[string]T, run func(*testing.T, T)) {
	var running sync.WaitGroup
	defer running.Wait()
	for name, c := range cases {
		running.Go(func() { t.Run(name, func(t *testing.T) { run(t, c) }) })
	}
}
