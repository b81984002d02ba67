package router

import (
	"encoding/base64"
	"strings"

	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
)

const (
	cursorVersion = "c1."
	// maxCursorBytes is above the length of a cursor with the longest keys.
	maxCursorBytes = 10 << 10
)

// cursor is a place in a change feed. It holds a time and a key, so it works on any node and outlives any range.
type cursor struct{ *clusterpb.FeedCursor }

// IsCursor reports whether text has the form of a cursor.
func IsCursor(text string) bool { return strings.HasPrefix(text, cursorVersion) }

func parseCursor(text string) (cursor, error) {
	c := cursor{new(clusterpb.FeedCursor)}
	encoded, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(text, cursorVersion))
	if !IsCursor(text) || len(text) > maxCursorBytes || err != nil || proto.Unmarshal(encoded, c.FeedCursor) != nil || c.Moment == 0 || c.moment() > keys.WriteAt(entity.MaxTicks) {
		return c, errcode.New(errcode.InvalidInput, "The cursor %.80q is not one that this service gave out.", text)
	}
	return c, nil
}

func (c cursor) checkTable(t *clusterpb.Table) error {
	if c.FeedId != t.Feed() {
		return errcode.New(errcode.InvalidInput, "The cursor is not of table %q, which may have been deleted and made again, restored or recovered.", t.Name)
	}
	return nil
}

func (c cursor) String() string {
	encoded, _ := c.MarshalVT() // It cannot fail.
	return cursorVersion + base64.RawURLEncoding.EncodeToString(encoded)
}

func (c cursor) moment() keys.Moment { return keys.Moment(c.Moment) }

// through returns the last time of which every change has been read, or at which the snapshot is.
func (c cursor) through() entity.Ticks { return entity.Ticks(c.moment().Ticks() - 1) }

// at returns a cursor like this one, at another place.
func (c cursor) at(moment keys.Moment, position []byte) cursor {
	return cursor{&clusterpb.FeedCursor{FeedId: c.FeedId, Moment: uint64(moment), Position: position, Snapshot: c.Snapshot, Pinned: c.Pinned}}
}

// after returns the cursor that follows every change up to a time.
func (c cursor) after(time entity.Ticks) cursor {
	next := c.at(keys.ExpiryAt(time+1), nil)
	next.Snapshot = false
	return next
}
