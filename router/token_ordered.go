package router

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
)

// In an ordered query, a token's first part is an order key in that order, and its second says which order.
//
// An order key holds a whole value, which may be too long for a header. The token then takes the shortest bound between the
// two pages, and if that is still too long, leaves out its middle and gives a hash instead. Any entity whose order key
// starts with the same bytes can supply them. If none is left, the page starts at the first part, so it may repeat
// entities that begin alike, but misses none.
const (
	// A query that began in the order of cut values, as earlier releases had it, ends in that order.
	cutTokenVersion   = "2."
	wholeTokenVersion = "3."

	// tokenHeadBytes is an order key's first byte, its value's class, and what an index holds of the value.
	tokenHeadBytes = 2 + entity.MaxSortedBytes
	// tokenTailBytes is the end of a bound that is kept too, so that entities that differ only there can supply the rest.
	tokenTailBytes = 256
	tokenHashBytes = 16
)

// bound is where an ordered page starts.
type bound struct {
	head []byte
	// The rest is zero if head is all of it. Otherwise it is a prefix of this length and hash, and then the tail.
	length int
	hash   []byte
	tail   []byte
	// position is that of an entity that had the prefix, if known. If exact, the bound ends with it, and so is its order key.
	position []byte
	exact    bool
}

func hashOfPrefix(prefix []byte) []byte {
	sum := sha256.Sum256(prefix)
	return sum[:tokenHashBytes]
}

// turned returns a copy of part of an order key, converted to or from the ascending order.
func turned(part []byte, order *clusterpb.Order) []byte {
	if part = bytes.Clone(part); order.Descending {
		keys.Invert(part)
	}
	return part
}

// boundBetween returns a bound above the order key last, which may be nil, and not above next.
func boundBetween(last, next []byte, order *clusterpb.Order) bound {
	valueEnd := 1 + entity.LongKeyLength(turned(next[1:], order))
	if valueEnd <= tokenHeadBytes+tokenTailBytes {
		return bound{head: next}
	}
	end := valueEnd
	if last != nil {
		for end = 1; end < valueEnd && end <= len(last) && last[end-1] == next[end-1]; {
			end++
		}
	}
	if end <= tokenHeadBytes+tokenTailBytes {
		return bound{head: next[:end]}
	}
	length := end - tokenTailBytes
	return bound{
		head: next[:tokenHeadBytes], length: length, hash: hashOfPrefix(next[:length]), tail: next[length:end],
		position: turned(next[valueEnd:], order), exact: end == valueEnd,
	}
}

// completedBy returns the whole bound, if an order key has its prefix.
func (b bound) completedBy(orderKey []byte, order *clusterpb.Order) []byte {
	if len(orderKey) < b.length || !bytes.Equal(hashOfPrefix(orderKey[:b.length]), b.hash) {
		return nil
	}
	if b.exact {
		return slices.Concat(orderKey[:b.length], b.tail, turned(b.position, order))
	}
	return slices.Concat(orderKey[:b.length], b.tail)
}

func orderTag(order *clusterpb.Order) string {
	return fmt.Sprintf("%s%x", cutTokenVersion, uint32(xxhash.Sum64String(fmt.Sprint(strings.ToLower(order.Property), order.Descending))))
}

func (b bound) token(order *clusterpb.Order) Token {
	encode, version := base64.RawURLEncoding.EncodeToString, cutTokenVersion
	if order.WholeValues {
		version = wholeTokenVersion
	}
	token := Token{version + encode(b.head), orderTag(order)}
	if b.length > 0 {
		lengthAndKind := uint32(b.length) << 1
		if b.exact {
			lengthAndKind++
		}
		token.RowKey += "." + encode(slices.Concat(binary.BigEndian.AppendUint32(nil, lengthAndKind), b.hash, b.tail, b.position))
	}
	return token
}

func (t Token) bound(order *clusterpb.Order) (b bound, err error) {
	if t == (Token{}) {
		return bound{head: keys.Position("", "")}, nil // It is below every order key.
	}
	refusal := errcode.New(errcode.InvalidInput, "The continuation token is not one that this service gave out for this order.")
	rest, tagged := strings.CutPrefix(t.RowKey, orderTag(order))
	if !tagged || !strings.HasPrefix(t.PartitionKey, cutTokenVersion) && !strings.HasPrefix(t.PartitionKey, wholeTokenVersion) {
		return b, refusal
	}
	if b.head, err = base64.RawURLEncoding.DecodeString(t.PartitionKey[len(wholeTokenVersion):]); err != nil || len(b.head) == 0 {
		return b, refusal
	}
	if rest == "" {
		return b, nil
	}
	middle, err := base64.RawURLEncoding.DecodeString(rest[1:])
	if rest[0] != '.' || err != nil || len(middle) < 4+tokenHashBytes+tokenTailBytes {
		return b, refusal
	}
	lengthAndKind, middle := binary.BigEndian.Uint32(middle), middle[4:]
	b.length, b.exact = int(lengthAndKind>>1), lengthAndKind&1 == 1
	b.hash, b.tail, b.position = middle[:tokenHashBytes], middle[tokenHashBytes:][:tokenTailBytes], middle[tokenHashBytes+tokenTailBytes:]
	return b, nil
}

// order key returns an order key that is not above the token's bound.
func (t Token) orderKey(order *clusterpb.Order) ([]byte, error) {
	b, err := t.bound(order)
	return b.head, err
}

// orderedPage is page for an ordered query, with the tokens before and after it.
func (s *scan) orderedPage(ctx context.Context, from Token) (rows []entity.Row, _ Token, err error) {
	s.order.WholeValues = !strings.HasPrefix(from.PartitionKey, cutTokenVersion) && s.router.allKnow(clusterpb.FourthVersion)
	b, err := from.bound(s.order)
	if b.length > 0 && err == nil {
		s.start, err = s.complete(ctx, b)
	}
	if err != nil {
		return nil, Token{}, err
	}
	rows, next, err := s.page(ctx)
	switch {
	case next == nil || err != nil:
		return rows, Token{}, err
	case !s.order.WholeValues || s.order.Property == entity.RowKey && s.order.Descending && s.positions.OnePartition():
		// These order keys hold no whole value.
		return rows, bound{head: next}.token(s.order), nil
	default:
		var last []byte
		if len(rows) > 0 {
			last = s.orderKeys[len(rows)-1]
		}
		return rows, boundBetween(last, next, s.order).token(s.order), nil
	}
}

// complete looks for an entity with the bound's prefix: the one that the token names, or else any that begins alike.
// It reads only positions that the caller may see, since a forged hash would otherwise test guesses at the others.
func (s *scan) complete(ctx context.Context, b bound) (start []byte, err error) {
	search := queryPlan{selected: []string{entity.RowKey}, pageSize: 1, segment: keys.AllEntities(), order: s.order, start: b.head}
	// Half the page's time is left for the page.
	deadline := time.Now().Add(time.Until(s.deadline) / 2)
	look := func(positions keys.Spans) (next []byte, err error) {
		search.positions = positions
		found := &scan{queryPlan: search, router: s.router, layout: s.layout, deadline: deadline}
		_, next, err = found.page(ctx)
		for i := 0; i < len(found.orderKeys) && start == nil; i++ {
			start = b.completedBy(found.orderKeys[i], s.order)
		}
		return next, err
	}
	if s.positions.Contains(b.position) {
		_, err = look(keys.Spans{{Start: b.position, End: keys.Successor(b.position)}})
	}
	if s.orderNeedsFilter {
		search.filter = s.filter
	}
	for search.pageSize = 8; start == nil && err == nil && bytes.HasPrefix(search.start, b.head) && time.Now().Before(deadline); {
		search.start, err = look(s.positions)
		search.pageSize = MaxPageSize
	}
	if start == nil {
		start = b.head
	}
	return start, err
}
