package backup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"trestle/proto/entity"
)

// spansInError is how many of the latest spans an error lists.
const spansInError = 3

// Span is a stretch of time, any moment of which can be restored.
type Span struct {
	Cluster string    `json:"cluster"`
	From    time.Time `json:"from"`
	To      time.Time `json:"to"`
}

func (s Span) String() string {
	if s.From.Equal(s.To) {
		return "at " + spell(s.From)
	}
	return fmt.Sprintf("from %s to %s", spell(s.From), spell(s.To))
}

// Spans returns the times that a place's journals can restore, oldest first.
func (p *Place) Spans(ctx context.Context, progress *Progress) ([]Span, error) {
	p.noticeUncounted(progress)
	journals, err := p.readJournals(ctx)
	for _, j := range journals {
		if j.problem != nil {
			progress.noticef("A journal cannot be used: %v.", j.problem)
		}
	}
	return slices.DeleteFunc(p.spans(journals), func(s Span) bool { return s.From.Equal(s.To) }), err
}

// spans has a backup with no journal as a single moment.
func (p *Place) spans(journals []*journal) (spans []Span) {
	for _, e := range p.Backups {
		if e.Problem != nil || e.Moment.IsZero() {
			continue
		}
		to := e.Moment
		if r := furthest(journals, e); r != nil {
			to = r.until.Time()
		}
		if last := len(spans) - 1; last < 0 || spans[last].Cluster != e.Cluster || spans[last].To.Before(e.Moment) {
			spans = append(spans, Span{e.Cluster, e.Moment, to})
		} else if to.After(spans[last].To) {
			spans[last].To = to
		}
	}
	return spans
}

// furthest returns the replay that takes a backup furthest, or nil if none takes it anywhere.
func furthest(journals []*journal, e *Entry) (best *replay) {
	reached := entity.TicksOf(e.Moment)
	for _, j := range journals {
		if segments, reach, fits := j.after(e); fits && reach > reached {
			best, reached = &replay{journal: j, segments: segments, since: j.since(e), until: reach}, reach
		}
	}
	return best
}

// latest fails if a journal goes further than can be restored, rather than pass that over.
func (p *Place) latest(journals []*journal) (e *Entry, r *replay, err error) {
	e = p.Backups[len(p.Backups)-1]
	r = furthest(journals, e)
	for _, earlier := range slices.Backward(p.Backups) {
		if other := furthest(journals, earlier); other != nil && other.until > reachOf(e, r) {
			e, r = earlier, other
		}
	}
	for _, j := range journals {
		if j.end() <= reachOf(e, r) {
			continue
		}
		// A journal that no backup fits is one whose first backup has not finished.
		if j.problem != nil || slices.ContainsFunc(p.Backups, func(e *Entry) bool { _, _, fits := j.after(e); return fits }) {
			return nil, nil, fmt.Errorf("%w; --as-of chooses an earlier time: %s",
				cmp.Or(j.problem, damaged("%s goes on to %s, but a file is missing from it", j.store, spell(j.end().Time()))), p.describeSpans(journals))
		}
	}
	return e, r, nil
}

func reachOf(e *Entry, r *replay) entity.Ticks {
	if r == nil {
		return entity.TicksOf(e.Time())
	}
	return r.until
}

// asOf takes the latest whole backup that a journal can bring to the time.
func (p *Place) asOf(journals []*journal, c Choice) (*Entry, *replay, error) {
	// Ticks can't hold every year.
	at := entity.TicksOf(time.Unix(min(max(c.AsOf.Unix(), 0), entity.MaxTicks.Time().Unix()), int64(c.AsOf.Nanosecond())))
	for _, e := range slices.Backward(p.Backups) {
		if e.Problem != nil || e.Moment.IsZero() || entity.TicksOf(e.Moment) > at || cmp.Or(c.ID, e.ID) != e.ID {
			continue
		}
		if entity.TicksOf(e.Moment) == at {
			return e, nil, nil
		}
		if r := furthest(journals, e); r != nil && r.until >= at {
			r.until, r.segments = at, r.segments[:1+slices.IndexFunc(r.segments, func(f journalFile) bool { return f.to >= at })]
			return e, r, nil
		}
	}
	return nil, nil, fmt.Errorf("%s cannot be restored as of %s: %s", p.store, spell(c.AsOf), p.describeSpans(journals))
}

func (p *Place) describeSpans(journals []*journal) string {
	spans := p.spans(journals)
	if len(spans) == 0 {
		return `it has no whole backup of one moment, as "trestle backup list" shows`
	}
	var texts []string
	for _, span := range spans[max(0, len(spans)-spansInError):] {
		texts = append(texts, span.String())
	}
	text := "it has the cluster " + strings.Join(texts, ", and ")
	if len(spans) > spansInError {
		text += `, and at the earlier times in "trestle backup list"`
	}
	if len(journals) == 0 {
		text += `; only "trestle backup --follow" stores the times between backups`
	}
	return text
}
