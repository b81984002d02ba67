package keys

import (
	"encoding/binary"
	"slices"
)

// A version is what an entity was before one change, and who made that (entity.AppendVersion). Its key is
//
//	prefix (1 byte) · the rest of the entity's key · the change's Moment (8 bytes)
//
// So a range's versions are one more span, which is cut where its entities are, and which no ordinary read meets.

// MomentSize is the length of a Moment in a key.
const MomentSize = 8

// Moment is a change's place in time: twice its ticks, and one more for a write. So an entity that expires at
// the very time of a write to it has done so first.
type Moment uint64

// ExpiryAt returns the first Moment of a time, which is that of an expiry. The time must not be negative.
func ExpiryAt[T ~int64](ticks T) Moment { return Moment(ticks) << 1 }

// WriteAt returns the last Moment of a time, which is that of a write.
func WriteAt[T ~int64](ticks T) Moment { return ExpiryAt(ticks) | 1 }

// Ticks returns the moment's time.
func (m Moment) Ticks() int64 { return int64(m >> 1) }

// IsExpiry reports whether this is the moment of an expiry.
func (m Moment) IsExpiry() bool { return m&1 == 0 }

// Append appends bytes that sort as moments do.
func (m Moment) Append(dst []byte) []byte { return binary.BigEndian.AppendUint64(dst, uint64(m)) }

// Change returns the order key of a change, by which the feed is sorted.
func Change(at Moment, position []byte) []byte {
	return append(at.Append(make([]byte, 0, MomentSize+len(position))), position...)
}

// SplitChange undoes Change.
func SplitChange(orderKey []byte) (at Moment, position []byte) {
	return Moment(binary.BigEndian.Uint64(orderKey)), orderKey[MomentSize:]
}

// AppendVersion appends the key of a version of the entity that has a key.
func AppendVersion(dst, key []byte, at Moment) []byte {
	return at.Append(append(append(dst, versionPrefix), key[1:]...))
}

// SplitVersion takes a version's key, or the end of one, and returns what comes before its Moment too.
func SplitVersion(version []byte) (before []byte, at Moment) {
	return version[:len(version)-MomentSize], Moment(TrailingID(version))
}

// ToVersions moves a key or a bound from among the entities to the same place among the versions. ToEntities moves it back.
func ToVersions(key []byte) []byte { return beside(versionPrefix, key) }
func ToEntities(key []byte) []byte {
	return slices.Concat([]byte{key[0] - versionPrefix + entityPrefix}, key[1:])
}

// Versions spans the versions of the entities in a span.
func Versions(entities Span) Span { return spanBeside(versionPrefix, entities) }

// IsVersion reports whether a key of a range is a version's.
func IsVersion(key []byte) bool { return key[0] == versionPrefix }
