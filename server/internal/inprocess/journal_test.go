package inprocess

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"trestle/partition"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
	"trestle/test/must"
)

const pinLife = int64(time.Hour / entity.Tick)

// journalReader rebuilds a bank's tables from its journal.
type journalReader struct {
	b       *bank
	pin     uint64
	next    []byte
	through int64
	values  map[string][]byte
	// moments has the keys that changed at each.
	moments map[uint64]int
}

// pinJournal opens the accounts again, so that the journal has all that there is.
func (b *bank) pinJournal(pin uint64) *journalReader {
	from := must.Get(b.router.PinJournal(b.t.Context(), &clusterpb.JournalPin{Id: pin, Life: pinLife}))
	b.open()
	return &journalReader{b: b, pin: pin, next: keys.JournalAfter(from), values: make(map[string][]byte), moments: make(map[uint64]int)}
}

// catchUp reads every change that has been acknowledged, in pages of a size.
func (j *journalReader) catchUp(pageBytes uint32) error {
	for latest := int64(0); latest == 0 || j.through < latest; {
		page, err := j.b.router.ReadJournal(j.b.t.Context(), &clusterpb.ReadJournalRequest{Pin: j.pin, From: j.next, MaxBytes: pageBytes})
		if err != nil {
			return err
		}
		size := 0
		for _, change := range page.Changes {
			orderKey := keys.Change(keys.Moment(change.Moment), change.Key)
			if size += len(change.Value); bytes.Compare(orderKey, j.next) < 0 || bytes.Compare(orderKey, page.Next) >= 0 {
				j.b.t.Errorf("the change %x is out of order, between %x and %x", orderKey, j.next, page.Next)
			}
			if j.next = keys.Successor(orderKey); keys.IsEntity(change.Key) {
				j.values[string(change.Key)] = change.Value
				j.moments[change.Moment]++
			}
		}
		if size > int(pageBytes) && len(page.Changes) > 1 {
			j.b.t.Errorf("a page of %d bytes has %d", pageBytes, size)
		}
		latest, j.next, j.through = cmp.Or(latest, page.Latest), page.Next, page.Through
	}
	return nil
}

func (j *journalReader) acknowledge() error {
	return must.ErrorOf(j.b.router.PinJournal(j.b.t.Context(), &clusterpb.JournalPin{Id: j.pin, Life: pinLife, Done: j.through}))
}

func (j *journalReader) wantTheTables(pageBytes uint32) {
	j.b.t.Helper()
	must.OK(j.b.t, j.catchUp(pageBytes))
	var rebuilt []entity.Entity
	for key, value := range j.values {
		if len(value) > 0 {
			rebuilt = append(rebuilt, must.Get((&entity.Row{Position: []byte(key[keys.PrefixSize:]), Value: value}).Decode()))
		}
	}
	must.Equal(j.b.t, slices.Sorted(slices.Values(spellAll(rebuilt))), slices.Sorted(slices.Values(j.b.contents())))
}

func TestTheJournalHasALateCommitWhateverHappensToItsRanges(t *testing.T) {
	t.Parallel()
	together(t, upheavals, func(t *testing.T, u upheaval) {
		b := newBank(t, u.nodes)
		j := b.pinJournal(1)
		s := b.stopped(b.transfer("token"), afterCommit)
		u.do(b)
		s.die()
		j.wantTheTables(1)
		must.Equal(t, j.moments[uint64(keys.WriteAt(b.get(b.accounts[0]).Timestamp))], len(b.accounts))
		must.OK(t, j.acknowledge())
		b.commit(b.transfer(""))
		j.wantTheTables(1 << 20)
		b.verify()
	})
}

func TestTheJournalRebuildsTheTablesInPagesOfAnySize(t *testing.T) {
	t.Parallel()
	b, random, ctx := newBank(t, 1), rand.New(rand.NewPCG(1, 2)), t.Context()
	j, child := b.pinJournal(1), uint64(0)
	for round := range 12 {
		for range 60 {
			// One range has most of the bytes.
			key, write := b.keyIn(tableName, 1+random.IntN(3), fmt.Sprint("p", random.IntN(8), "-")), add(1)
			switch key.RowKey = fmt.Sprint(random.IntN(5)); random.IntN(12) {
			case 0:
				must.OK(t, b.router.DeletePartition(ctx, account, key.Table, key.PartitionKey))
			case 1, 2, 3:
				key, write.Entity.Properties = b.keyIn(otherTable, 2, "large"), []entity.Property{{Name: "Blob", Value: entity.Binary(make([]byte, 20<<10))}}
			}
			must.OK(t, b.put(ctx, key, write))
		}
		switch round % 4 {
		case 0:
			child = b.splitBefore(b.accounts[1])
		case 2:
			b.merge(2, child)
		}
		if round%3 > 0 {
			j.wantTheTables([]uint32{300, 10 << 10, 100 << 10, 4 << 20}[random.IntN(4)])
			must.OK(t, j.acknowledge())
		}
	}
}

func TestTheJournalKeepsWhatItsSlowestReaderNeedsAndNoMore(t *testing.T) {
	t.Parallel()
	b, ctx := newBank(t, 1), t.Context()
	quick, slow := b.pinJournal(1), b.pinJournal(2)
	start := slow.next
	b.commit(b.transfer(""))
	quick.wantTheTables(1 << 20)
	must.OK(t, quick.acknowledge())
	slow.wantTheTables(1 << 20)
	must.OK(t, slow.acknowledge())

	isGone := func(err error) bool { return errcode.Is(err, errcode.MomentNotKept) }
	must.Equal(t, isGone(must.ErrorOf(b.router.ReadJournal(ctx, &clusterpb.ReadJournalRequest{Pin: 2, From: start}))), true)
	b.pass(40 * time.Minute)
	must.OK(t, quick.acknowledge())
	b.pass(40 * time.Minute)
	b.commit(b.transfer(""))
	quick.wantTheTables(1 << 20)
	must.Equal(t, isGone(slow.catchUp(1<<20)), true)
	must.Equal(t, isGone(slow.acknowledge()), true)
}

func TestAReaderThatIsAwayLosesItsPinBeforeTheJournalFillsTheDisk(t *testing.T) {
	t.Parallel()
	b, ctx := newBank(t, 1, sweepingOften, func(cfg *partition.Config) { cfg.JournalBytes, cfg.Memory = 4<<20, 64<<20 }), t.Context()
	away, present := b.pinJournal(1), b.pinJournal(2)
	blob, random := make([]byte, 60<<10), rand.NewChaCha8([32]byte{})
	must.Await(t, "the pin is dropped", func() bool {
		for range 8 {
			_, _ = random.Read(blob) // It never fails.
			must.OK(t, b.put(ctx, b.accounts[0], entity.Op{Kind: entity.InsertOrMerge, Entity: entity.Entity{Properties: []entity.Property{{Name: "Blob", Value: entity.Binary(blob)}}}}))
		}
		must.OK(t, cmp.Or(present.catchUp(1<<20), present.acknowledge()))
		return len(b.state(1).Pins) == 1
	})
	must.Equal(t, errcode.Is(away.catchUp(1<<20), errcode.MomentNotKept), true)
	b.commit(b.transfer(""))
	present.wantTheTables(1 << 20)
}

func TestTheJournalWaitsForALockInARangeThatIsClosedFarBeyondIt(t *testing.T) {
	t.Parallel()
	b := newBank(t, 1)
	j := b.pinJournal(1)
	s := b.stopped(b.transfer("token"), afterCommit)
	b.pass(3 * time.Second)
	for id := 1; id <= 3; id++ {
		must.OK(t, b.put(t.Context(), b.keyIn(tableName, id, "later"), add(1)))
	}
	s.die()
	j.wantTheTables(1 << 20)
}

func TestTheJournalHasEachEntityOfAPartitionThatIsTooLargeToDeleteInOneStep(t *testing.T) {
	t.Parallel()
	b := newBank(t, 1)
	j := b.pinJournal(1)
	b.fillLargePartition()
	must.OK(t, b.router.DeletePartition(t.Context(), account, tableName, "large"))
	j.wantTheTables(1 << 20)
}
