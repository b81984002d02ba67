package entity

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

// AppendChange joins an entity's stored values before and after a change. Either is empty if there was no entity.
func AppendChange(dst, before, after []byte) []byte {
	return append(appendField(dst, before), after...)
}

// SplitChange undoes AppendChange.
func SplitChange(change []byte) (before, after []byte, err error) { return cutField(change) }
