package entity

import "google.golang.org/protobuf/encoding/protowire"

// ChangeKind says what a change did to an entity.
type ChangeKind byte

// The kinds of change.
const (
	Inserted ChangeKind = iota + 1
	Updated
	Deleted
	Expired
)

func (k ChangeKind) String() string {
	return [...]string{Inserted: "insert", Updated: "update", Deleted: "delete", Expired: "expire"}[k]
}

// AppendVersion appends what a table's history stores for a change: who made it, and the entity's stored value before it.
// The credential is empty for an expiry, and the value for an insert.
func AppendVersion(dst []byte, credential string, before []byte) []byte {
	return append(appendField(dst, credential), before...)
}

// VersionSize returns the length of what AppendVersion appends.
func VersionSize(credential string, before []byte) int {
	return protowire.SizeBytes(len(credential)) + len(before)
}

// SplitVersion undoes AppendVersion.
func SplitVersion(version []byte) (credential, before []byte, err error) { return cutField(version) }

// StoredChange is a change as a range gives it to a router. Either stored value is empty if there was no entity.
type StoredChange struct{ Credential, Before, After []byte }

// Append appends the change. After comes last and has no length, so it may be appended later.
func (c StoredChange) Append(dst []byte) []byte {
	return append(appendField(appendField(dst, c.Credential), c.Before), c.After...)
}

// SplitChange undoes StoredChange.Append.
func SplitChange(change []byte) (c StoredChange, err error) {
	if c.Credential, change, err = cutField(change); err == nil {
		c.Before, c.After, err = cutField(change)
	}
	return c, err
}
