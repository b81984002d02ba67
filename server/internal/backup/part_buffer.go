package backup

import (
	"context"
	"fmt"
	"slices"

	"trestle/proto/keys"
)

// partBuffer gathers the parts of a span of keys, one at a time, and stores each with its index.
type partBuffer struct {
	*taking
	// before is at the parent's first key that the span has yet to reach.
	before *cursor
	// The part so far is content, and pairs is its index. These buffers serve for every part.
	content, packed, pairs []byte
	index                  []File
}

func (t *taking) newPartBuffer(span keys.Span) partBuffer {
	return partBuffer{taking: t, before: t.index.from(span.Start)}
}

func (b *partBuffer) put(ctx context.Context) (part File, err error) {
	b.packed = compressor().EncodeAll(b.content, slices.Grow(b.packed[:0], len(b.content)))
	// What was compressed is no longer needed, and makes room for the encrypted form.
	content, suffix, err := encryptIfAsked(b.content[:0], b.packed, b.EncryptTo)
	if err != nil {
		return part, err
	}
	stem := fmt.Sprintf("%s-%06d", b.id, b.lastPart.Add(1))
	part = describe(stem+suffix, content)
	pairs, name := b.pairs, stem+".index"
	b.content, b.pairs = b.content[:0], b.pairs[:0]
	if err := b.store.Put(ctx, part.Name, content); err != nil || b.hold == nil {
		return part, err
	}
	if content, err = b.cluster.packIndex(name, pairs, len(b.EncryptTo) > 0); err != nil {
		return part, err
	}
	b.index = append(b.index, describe(name, content))
	return part, b.store.Put(ctx, name, content)
}
