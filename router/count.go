package router

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"trestle/proto/aggregate"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
)

// maxCountParts is far more than the ranges of a table.
const maxCountParts = 1 << 15

// maxTokenMessages allows for the parts and the groups. A message may take a hundred times as much once it is decoded.
const maxTokenMessages = 2*maxCountParts + 1<<16

// Tally is one part of a count, which lasts about as long as a page may.
type Tally struct {
	Count uint64
	// Next is empty after the last part.
	Next string
	// Groups is the result of an aggregation, in its last part.
	Groups []aggregate.Group
	Stats
}

// Count counts, on the ranges, the entities that a query would return. It uses only q's Filter, Within and AsOf.
// The token is the Next of the part before, if any.
func (r *Router) Count(ctx context.Context, account, table string, q Query, token string) (Tally, error) {
	return r.count(ctx, account, table, q, nil, token)
}

// Aggregate is Count, and also aggregates those entities. Its token carries the groups from one part to the next.
func (r *Router) Aggregate(ctx context.Context, account, table string, q Query, a *clusterpb.Aggregation, token string) (Tally, error) {
	// A range of version 3 would only count.
	if err := cmp.Or(aggregate.Check(a), r.checkVersion(ctx, clusterpb.FourthVersion)); err != nil {
		return Tally{}, err
	}
	if room, cost := roomOf(ctx), pageCost(r.pageLimits.assured); a.GroupBy != "" && !room.hope(cost) {
		if err := room.await(ctx, cost); err != nil {
			return Tally{}, err
		}
	}
	return r.count(ctx, account, table, q, a, token)
}

func (r *Router) count(ctx context.Context, account, table string, q Query, a *clusterpb.Aggregation, token string) (tally Tally, err error) {
	left := new(clusterpb.CountToken)
	if encoded, err := base64.RawURLEncoding.DecodeString(token); err != nil ||
		messagesIn(encoded, left.ProtoReflect().Descriptor()) > maxTokenMessages || proto.Unmarshal(encoded, left) != nil {
		return tally, badToken(token)
	}
	if token == "" {
		left.Parts = []*clusterpb.CountToken_Part{{Keys: keys.AllEntities().Proto(), Next: keys.Position("", "")}}
	}
	tally.Stats, err = r.runScan(ctx, account, table, Query{Filter: q.Filter, Within: q.Within, AsOf: q.AsOf, goesOn: token != ""}, func(ctx context.Context, _ *clusterpb.Table, s *scan) (err error) {
		if token != "" && left.TableId != s.layout.Id {
			return errcode.New(errcode.InvalidInput, "The continuation token is not of this table, which may have been deleted and made again.")
		}
		if s.aggregation = a; a != nil {
			if s.tally.groups = aggregate.New(a, entity.RulesOf(s.layout)); s.tally.groups.Merge(left.Groups) != nil {
				return badToken(token)
			}
		}
		tally.Next, err = s.count(ctx, left.Parts)
		if tally.Count = s.tally.count; a != nil && err == nil && tally.Next == "" {
			tally.Groups, err = s.tally.groups.Results()
		}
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
	if s.tally.groups != nil {
		left.Groups = s.tally.groups.Proto()
	}
	for _, st := range s.streams {
		// A stream may end where its range does, at a key that the caller may not see.
		left.Parts = append(left.Parts, &clusterpb.CountToken_Part{Keys: s.wanted.Within(st.keys).Hull().Proto(), Next: st.next})
	}
	encoded, err := proto.Marshal(left)
	return base64.RawURLEncoding.EncodeToString(encoded), err
}

// messagesIn counts those within an encoded message, as far as it is well formed.
func messagesIn(encoded []byte, of protoreflect.MessageDescriptor) (count int) {
	for len(encoded) > 0 {
		number, wireType, length := protowire.ConsumeField(encoded)
		if length < 0 {
			break
		}
		if field := of.Fields().ByNumber(number); field != nil && field.Message() != nil && wireType == protowire.BytesType {
			_, _, tagLength := protowire.ConsumeTag(encoded)
			inner, _ := protowire.ConsumeBytes(encoded[tagLength:])
			count += 1 + messagesIn(inner, field.Message())
		}
		encoded = encoded[length:]
	}
	return count
}
