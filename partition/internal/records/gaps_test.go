package records

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/proto/keys"
)

type gapsTrial struct {
	t     *testing.T
	store *pebble.DB
	gaps  Gaps
}

func newGapsTrial(t *testing.T) *gapsTrial {
	store, err := pebble.Open("", &pebble.Options{FS: vfs.NewMem(), FormatMajorVersion: pebble.FormatNewest})
	if err != nil {
		t.Fatal(err)
	}
	x := &gapsTrial{t: t, store: store}
	t.Cleanup(func() { x.check(store.Close()) })
	return x
}

func (x *gapsTrial) check(err error) {
	if err != nil {
		x.t.Error(err)
	}
}

func row(n int) []byte {
	return keys.Table{ID: 1, Slots: 1}.Key(keys.Position("p", fmt.Sprintf("%05d", n)))
}

// write sets or deletes the rows from one up to another.
func (x *gapsTrial) write(from, to int, set bool) {
	batch := x.store.NewBatch()
	for n := from; n < to; n++ {
		if set {
			x.check(batch.Set(row(n), nil, nil))
		} else {
			x.check(batch.Delete(row(n), nil))
		}
	}
	x.check(x.gaps.Committing(batch))
	x.check(batch.Commit(pebble.NoSync))
	x.gaps.Committed()
}

// compare reads a span of one view with a Walker and with a plain iterator, and returns the Walker's steps.
func (x *gapsTrial) compare(span keys.Span, seek []byte, backwards bool) int {
	var plain *pebble.Iterator
	var err error
	known := x.gaps.With(func() { plain, err = x.store.NewIter(Bounds(span)) })
	x.check(err)
	clone, err := plain.Clone(pebble.CloneOptions{})
	x.check(err)
	w := known.Walk(clone, span)
	var got, want [][]byte
	for valid := plain.SeekGE(seek); valid; valid = plain.Next() {
		want = append(want, bytes.Clone(plain.Key()))
	}
	if backwards {
		for valid := w.Last(); valid && bytes.Compare(w.Key(), seek) >= 0; valid = w.Prev() {
			got = append(got, bytes.Clone(w.Key()))
		}
		slices.Reverse(got)
	} else {
		for valid := w.SeekGE(seek); valid; valid = w.Next() {
			got = append(got, bytes.Clone(w.Key()))
		}
	}
	if !slices.EqualFunc(got, want, bytes.Equal) {
		x.t.Errorf("a Walker (backwards: %v) found %d keys where there are %d", backwards, len(got), len(want))
	}
	defer func() { x.check(w.Close()); x.check(plain.Close()) }()
	return w.Steps()
}

func TestAWalkerFindsWhatAnIteratorDoesWhileGapsComeAndGo(t *testing.T) {
	const rows, writes = 1000, 400
	x := newGapsTrial(t)
	var readers sync.WaitGroup
	read := func(random *rand.Rand) {
		from := random.IntN(rows)
		x.compare(keys.Span{Start: row(from), End: row(from + 1 + random.IntN(rows))}, row(random.IntN(rows/2)), random.IntN(2) == 0)
		if x.gaps.StartSurvey() {
			x.check(x.gaps.Survey(x.store))
		}
	}
	readers.Go(func() {
		for random, i := rand.New(rand.NewPCG(1, 1)), 0; i < writes; i++ {
			read(random)
		}
	})
	for random, i := rand.New(rand.NewPCG(2, 2)), 0; i < writes && !t.Failed(); i++ {
		switch from := random.IntN(rows); {
		case i%50 == 49:
			x.check(x.store.Flush())
		case i%4 == 0:
			x.write(from, from+random.IntN(200), false)
		default:
			x.write(from, from+1+random.IntN(3), true)
		}
		read(random)
	}
	if readers.Wait(); x.gaps.serial < 10 {
		t.Errorf("only %d gaps were ever found", x.gaps.serial)
	}
}

// meddling calls a function when an iterator first meets a key.
type meddling struct {
	pebble.Reader
	once func()
}

func (m meddling) NewIter(options *pebble.IterOptions) (*pebble.Iterator, error) {
	options.SkipPoint = func([]byte) bool {
		m.once()
		return false
	}
	return m.Reader.NewIter(options)
}

func TestAKeyThatIsWrittenDuringASurveyIsNoPartOfItsGap(t *testing.T) {
	x, all := newGapsTrial(t), keys.PartitionKeys(row(0))
	x.write(0, 1000, false)
	x.compare(all, all.Start, false)
	x.check(x.gaps.Survey(meddling{x.store, sync.OnceFunc(func() { x.write(500, 501, true) })}))
	for _, backwards := range []bool{false, true} {
		if steps := x.compare(all, all.Start, backwards); steps > 3 {
			t.Errorf("it took %d steps", steps)
		}
	}
}

func TestWritesIntoAGapDoNotMultiplyIt(t *testing.T) {
	x, all := newGapsTrial(t), keys.PartitionKeys(row(0))
	x.write(0, 1000, false)
	x.write(2000, 3000, false)
	x.compare(all, all.Start, false)
	x.check(x.gaps.Survey(x.store))
	for i := range 100 {
		x.write(1500+i, 1501+i, true)
		x.write(1499-i, 1500-i, true)
	}
	if steps := x.compare(all, all.Start, false); steps > 210 || len(x.gaps.list) != 2 {
		t.Errorf("200 keys took %d steps, with %d gaps", steps, len(x.gaps.list))
	}
}

func TestOnlyTheNewestGapsAreKept(t *testing.T) {
	var g Gaps
	for i := range 3 * maxGaps {
		g.add(gap{start: row(i), end: row(i + 1)})
	}
	if len(g.list) != maxGaps || !bytes.Equal(g.list[0].start, row(2*maxGaps)) {
		t.Errorf("%d gaps are kept, from %q on", len(g.list), g.list[0].start)
	}
	if g.add(gap{start: make([]byte, maxGapsBytes-10), end: []byte{1}}); len(g.list) != 1 {
		t.Errorf("%d gaps are kept with a very large one", len(g.list))
	}
}
