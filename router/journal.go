package router

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
)

const (
	// MaxJournalPageBytes bounds a page of the journal, but for one entity.
	MaxJournalPageBytes = 4 << 20
	// MaxPinLife is the longest that a pin may last without being renewed.
	MaxPinLife = 35 * 24 * time.Hour
	// With no change to read, the ranges are closed only this often, since each close is an entry in every log.
	idleJournalLag  = entity.Ticks(500 * time.Millisecond / entity.Tick)
	leastChunkBytes = 4 << 10
)

// PinJournal begins, renews or ends a reader's pin on every range. It returns a time that no acknowledged change is after,
// and after which a new pin keeps every change.
func (r *Router) PinJournal(ctx context.Context, pin *clusterpb.JournalPin) (latest entity.Ticks, err error) {
	if life := pin.GetLife(); !pin.GetRelease() && (life <= 0 || life > int64(MaxPinLife/entity.Tick)) {
		return 0, errcode.New(errcode.InvalidInput, "a pin must last for some time, and at most %v", MaxPinLife)
	}
	return r.commandAll(ctx, pin.Command)
}

// ReadJournal returns the next page of the changes to all tables.
//
// It first has every range settled at one time, and only then reads any. A late commit of a transaction, or a merge,
// could otherwise add an earlier change to a section that has been read.
func (r *Router) ReadJournal(ctx context.Context, req *clusterpb.ReadJournalRequest) (*clusterpb.ReadJournalResponse, error) {
	if len(req.From) < keys.MomentSize {
		return nil, errcode.New(errcode.InvalidInput, "the request has no place in the journal to go on from")
	}
	ctx, cancel := limit(ctx)
	defer cancel()
	if err := r.checkVersion(ctx, clusterpb.FourthVersion); err != nil {
		return nil, err
	}
	extent, err := r.journalExtent(ctx, &clusterpb.JournalRequest{Pin: req.Pin, From: req.From})
	if err != nil {
		return nil, err
	}
	// A reader that is far behind has enough to read, and one that has nothing to read can lag a little.
	through, behind := extent.settled, extent.settled-entity.Ticks(keys.JournalThrough(req.From)) > entity.Ticks(farBehind/entity.Tick)
	if extent.pending && !behind || !extent.pending && extent.latest-through > idleJournalLag {
		through = extent.latest
		err = r.settleAll(ctx, through)
	}
	page := &clusterpb.ReadJournalResponse{Next: req.From, Latest: int64(extent.latest)}
	if err == nil && int64(through) > keys.JournalThrough(req.From) {
		read := &journalRead{router: r, pin: req.Pin, through: through, maxBytes: int(min(cmp.Or(req.MaxBytes, MaxJournalPageBytes), MaxJournalPageBytes))}
		page.Changes, page.Next, err = read.page(ctx, req.From)
	}
	if err != nil {
		return nil, err
	}
	page.Through = keys.JournalThrough(page.Next)
	return page, nil
}

// CheckPin fails unless every range has a pin.
func (r *Router) CheckPin(ctx context.Context, pin uint64) error {
	ctx, cancel := limit(ctx)
	defer cancel()
	_, err := r.journalExtent(ctx, &clusterpb.JournalRequest{Pin: pin, From: journalEnd})
	return err
}

// CutJournal returns a moment within the call: every change that was acknowledged before the call is up to it, and every one
// that begins afterwards is later. It also returns the rules of expiry that may have left entities undeleted by then.
func (r *Router) CutJournal(ctx context.Context, pin uint64) (entity.Ticks, []*clusterpb.RetiredExpiry, error) {
	ctx, cancel := limit(ctx)
	defer cancel()
	extent, err := r.journalExtent(ctx, &clusterpb.JournalRequest{Pin: pin, From: journalEnd, WithRetired: true})
	if err != nil {
		return 0, nil, err
	}
	return extent.latest, extent.retired, r.settleAll(ctx, extent.latest)
}

var journalEnd = keys.JournalAfter(entity.MaxTicks - 1)

func (r *Router) settleAll(ctx context.Context, at entity.Ticks) error {
	_, err := r.commandAll(ctx, func() *clusterpb.Command {
		return &clusterpb.Command{Kind: &clusterpb.Command_Close{Close: &clusterpb.Close{At: int64(at)}}}
	})
	return err
}

// journalExtent is how far all the ranges' journals go.
type journalExtent struct {
	latest, settled entity.Ticks
	// pending is set if any has a change to read.
	pending bool
	retired []*clusterpb.RetiredExpiry
}

func (r *Router) journalExtent(ctx context.Context, req *clusterpb.JournalRequest) (journalExtent, error) {
	extent, gone := journalExtent{settled: entity.Never}, false
	err := r.ranges.AskAcross(ctx, keys.Spans{keys.AllEntities()}, func() *clusterpb.CallRequest { return journalRequest(req) }, func(resp *clusterpb.CallResponse) {
		of := resp.GetJournal()
		extent.latest, extent.settled = max(extent.latest, entity.Ticks(of.GetLatest())), min(extent.settled, entity.Ticks(of.GetSettled()))
		extent.pending, gone = extent.pending || len(of.GetNext()) > 0, gone || of.GetNotKept()
		extent.retired = append(extent.retired, of.GetRetired()...)
	})
	if gone {
		return extent, errcode.JournalGone()
	}
	return extent, err
}

func journalRequest(req *clusterpb.JournalRequest) *clusterpb.CallRequest {
	return &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_Journal{Journal: req}}
}

// journalRead makes one page, from a stream of chunks for each range.
type journalRead struct {
	router   *Router
	pin      uint64
	through  entity.Ticks
	maxBytes int

	mu      sync.Mutex
	changes []*clusterpb.JournalChange
	// streams has those that have more.
	streams []journalStream
}

type journalStream struct {
	keys keys.Span
	next []byte
	// bytes is the size of its next chunk.
	bytes int
}

// page reads an even share from every range, and then ever more from whichever is least far on.
func (j *journalRead) page(ctx context.Context, from []byte) (changes []*clusterpb.JournalChange, next []byte, err error) {
	var spans []keys.Span
	for rest := keys.AllEntities(); !rest.Empty(); {
		_, end, err := j.router.ranges.Locate(ctx, rest.Start)
		if err != nil {
			return nil, nil, err
		}
		spans, rest.Start = append(spans, keys.Span{Start: rest.Start, End: end}), end
	}
	reading, first := errgroup.WithContext(ctx)
	reading.SetLimit(maxParallelChunks)
	for _, span := range spans {
		reading.Go(func() error {
			return j.read(first, journalStream{span, from, max(leastChunkBytes, j.maxBytes/len(spans))}, false)
		})
	}
	for err = reading.Wait(); err == nil; {
		slices.SortFunc(j.streams, func(a, b journalStream) int { return bytes.Compare(a.next, b.next) })
		if next = keys.JournalAfter(j.through); len(j.streams) > 0 {
			next = j.streams[0].next
		}
		// Reading on would hold too much, or be for too little: most of it would come after the page's end.
		if whole, held := j.sizes(next); len(j.streams) == 0 || whole > j.maxBytes/2 || whole > 0 && held > 2*j.maxBytes {
			changes, next = j.cut(next)
			break
		}
		least := j.streams[0]
		j.streams = j.streams[1:]
		err = j.read(ctx, least, true)
	}
	return changes, next, err
}

// read adds a stream's next chunk, and one for each other range that has turned out to hold some of its keys.
func (j *journalRead) read(ctx context.Context, st journalStream, needed bool) error {
	for !st.keys.Empty() {
		ask := &clusterpb.JournalRequest{Pin: j.pin, From: st.next, Through: int64(j.through), Keys: st.keys.Proto(), MaxBytes: uint32(st.bytes), Needed: needed}
		resp, err := j.router.ranges.SendToKey(ctx, st.keys.Start, journalRequest(ask))
		if err != nil {
			return err
		}
		chunk := resp.GetJournal()
		if chunk.NotKept {
			return errcode.JournalGone()
		}
		j.mu.Lock()
		if j.changes = append(j.changes, chunk.Changes...); len(chunk.Next) > 0 {
			j.streams = append(j.streams, journalStream{keys.Span{Start: st.keys.Start, End: chunk.End}, chunk.Next, min(2*st.bytes, j.maxBytes)})
		}
		j.mu.Unlock()
		st.keys.Start = chunk.End
	}
	return nil
}

func compareChanges(a, b *clusterpb.JournalChange) int {
	return cmp.Or(cmp.Compare(a.Moment, b.Moment), bytes.Compare(a.Key, b.Key))
}

func changeAt(orderKey []byte) *clusterpb.JournalChange {
	at, key := keys.SplitChange(orderKey)
	return &clusterpb.JournalChange{Moment: uint64(at), Key: key}
}

func changeSize(c *clusterpb.JournalChange) int { return keys.MomentSize + len(c.Key) + len(c.Value) }

// sizes returns that of the changes before an order key, and that of all.
func (j *journalRead) sizes(orderKey []byte) (before, all int) {
	bound := changeAt(orderKey)
	for _, change := range j.changes {
		if all += changeSize(change); compareChanges(change, bound) < 0 {
			before += changeSize(change)
		}
	}
	return before, all
}

// cut returns as many of the changes before an order key as fit the page, and the place after them.
func (j *journalRead) cut(orderKey []byte) (changes []*clusterpb.JournalChange, next []byte) {
	slices.SortFunc(j.changes, compareChanges)
	count, _ := slices.BinarySearchFunc(j.changes, changeAt(orderKey), compareChanges)
	size := 0
	for i, change := range j.changes[:count] {
		if size += changeSize(change); size > j.maxBytes && i > 0 {
			return j.changes[:i], keys.JournalOrder(change)
		}
	}
	return j.changes[:count], orderKey
}
