package standby

import (
	"context"
	"fmt"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/router"
)

// spool holds the pages of one run, numbered from 0. Each is a partition, so that a long run spreads over the ranges.
type spool struct {
	router *router.Router
	term   uint64
	table  *clusterpb.Table
}

func (s *session) spool() spool {
	return spool{s.Router, s.site.Term, &clusterpb.Table{Name: "spool", Layout: &clusterpb.TableLayout{Id: s.site.SpoolId, Slots: keys.DefaultSlots}}}
}

func pagePosition(n uint32) []byte { return keys.Position(fmt.Sprintf("%010d", n), "") }

func (s spool) write(ctx context.Context, n uint32, changes []*clusterpb.JournalChange) error {
	encoded, err := (&clusterpb.JournalResponse{Changes: changes}).MarshalVT()
	if err != nil {
		return err
	}
	return s.set(ctx, n, entity.AppendValue(nil, 0, encoded))
}

func (s spool) set(ctx context.Context, n uint32, value []byte) error {
	return s.router.Replicate(ctx, s.term, s.table, &clusterpb.JournalChange{Key: keys.TableOf(s.table.Layout).Key(pagePosition(n)), Value: value})
}

// read returns nothing for a page that is missing, since none is empty.
func (s spool) read(ctx context.Context, n uint32) ([]*clusterpb.JournalChange, error) {
	value, err := s.router.Stored(ctx, s.table.Layout, pagePosition(n))
	if len(value) == 0 {
		return nil, err
	}
	page := new(clusterpb.JournalResponse)
	err = page.UnmarshalVTUnsafe((&entity.Row{Value: value}).EncodedProperties())
	return page.Changes, err
}

// trim frees the pages of a long run, which has at least so many. The first is left for the next run to overwrite.
func (s spool) trim(ctx context.Context, pages uint32) error {
	for ; ; pages++ {
		if page, err := s.read(ctx, pages); err != nil {
			return err
		} else if page == nil {
			break
		}
	}
	// The last goes first, so that a trim which is cut short leaves no gap.
	for n := pages - 1; n > 0; n-- {
		if err := s.set(ctx, n, nil); err != nil {
			return err
		}
	}
	return nil
}
