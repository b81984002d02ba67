package router

import (
	"bytes"
	"context"
	"encoding/base64"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
	"trestle/proto/keys"
)

// maxCountParts is far more than the ranges of a table.
const maxCountParts = 1 << 15

// Tally is one part of a count, which lasts about as long as a page may.
type Tally struct {
	Count uint64
	// Next is empty after the last part.
	Next string
	Stats
}

// Count counts, on the ranges, the entities that a query would return. It uses only q's Filter, Within and AsOf.
// The token is the Next of the part before, if any.
func (r *Router) Count(ctx context.Context, account, table string, q Query, token string) (tally Tally, err error) {
	left := new(clusterpb.CountToken)
	if encoded, err := base64.RawURLEncoding.DecodeString(token); err != nil || proto.Unmarshal(encoded, left) != nil {
		return tally, badToken(token)
	}
	if token == "" {
		left.Parts = []*clusterpb.CountToken_Part{{Keys: keys.AllEntities().Proto(), Next: keys.Position("", "")}}
	}
	tally.Stats, err = r.runScan(ctx, account, table, Query{Filter: q.Filter, Within: q.Within, AsOf: q.AsOf, goesOn: token != ""}, func(ctx context.Context, _ *clusterpb.Table, s *scan) (err error) {
		if token != "" && left.TableId != s.layout.Id {
			return errcode.New(errcode.InvalidInput, "The continuation token is not of this table, which may have been deleted and made again.")
		}
		tally.Next, err = s.count(ctx, left.Parts)
		tally.Count = s.tally.count
		return err
	})
	return tally, err
}

// count lets each range go at its own pace, so its token holds a position for each.
func (s *scan) count(ctx context.Context, parts []*clusterpb.CountToken_Part) (token string, err error) {
	if s.counting = true; len(s.positions) == 0 {
		return "", s.router.checkTableExists(ctx, s.layout)
	}
	var end []byte
	for i, part := range parts {
		span := keys.SpanOf(part.Keys)
		if i == maxCountParts || span.Empty() || bytes.Compare(span.Start, end) < 0 || len(part.Next) == 0 {
			return "", errcode.New(errcode.InvalidInput, "The continuation token is not one that this service gave out.")
		}
		streams, err := s.cover(ctx, span, part.Next)
		if err != nil {
			return "", err
		}
		s.streams, end = append(s.streams, streams...), span.End
	}
	for begun := false; s.dropFinished() && (!begun || time.Now().Before(s.deadline)); begun = true {
		if err := s.refill(ctx, 1, nil); err != nil {
			return "", err
		}
	}
	if len(s.streams) == 0 {
		return "", nil
	}
	slices.SortFunc(s.streams, func(a, b *stream) int { return bytes.Compare(a.keys.Start, b.keys.Start) })
	left := &clusterpb.CountToken{TableId: s.layout.Id}
	for _, st := range s.streams {
		// A stream may end where its range does, at a key that the caller may not see.
		left.Parts = append(left.Parts, &clusterpb.CountToken_Part{Keys: s.wanted.Within(st.keys).Hull().Proto(), Next: st.next})
	}
	encoded, err := proto.Marshal(left)
	return base64.RawURLEncoding.EncodeToString(encoded), err
}
