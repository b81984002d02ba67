package keys

import "encoding/binary"

// The first byte of a key says whose it is.
const (
	nodePrefix   = 0x00 // This node's alone.
	rangePrefix  = 0x01 // A range's own records, the same on each of its replicas.
	entityPrefix = 0x02
	// The rest go on as an entity's key does, and so split, merge and move with it.
	versionPrefix  = 0x03
	lockPrefix     = 0x04
	decisionPrefix = 0x05
	imagePrefix    = 0x06
	journalPrefix  = 0x07
)

// CatalogID is the range id of the catalog.
const CatalogID uint64 = 0

// Replica is the key of the node's record of which replica of a range it holds, or last held.
func Replica(rangeID uint64) []byte {
	return binary.BigEndian.AppendUint64([]byte{nodePrefix, 'r'}, rangeID)
}

// Replicas spans every Replica key.
func Replicas() Span { return Span{[]byte{nodePrefix, 'r'}, []byte{nodePrefix, 'r' + 1}} }

// Scrubs is the key of what the node's replica of a range found when it last read itself.
func Scrubs(rangeID uint64) []byte {
	return binary.BigEndian.AppendUint64([]byte{nodePrefix, 's'}, rangeID)
}

// Genesis is the key of the cluster that the node is bootstrapping, until every member has its share.
func Genesis() []byte { return []byte{nodePrefix, 'g'} }

func rangeKey(rangeID uint64, kind byte) []byte {
	key := append(make([]byte, 0, 40), rangePrefix)
	return append(binary.BigEndian.AppendUint64(key, rangeID), kind)
}

func rangeKeys(rangeID uint64, kind byte) Span {
	return Span{rangeKey(rangeID, kind), rangeKey(rangeID, kind+1)}
}

// RangeRecords spans all that a range keeps besides its entities.
func RangeRecords(rangeID uint64) Span { return Span{rangeKey(rangeID, 0), rangeKey(rangeID, 0xff)} }

// AllRangeRecords spans the RangeRecords of every range.
func AllRangeRecords() Span { return Span{[]byte{rangePrefix}, []byte{rangePrefix + 1}} }

// RangeOf returns the id of the range that one of those keys belongs to.
func RangeOf(key []byte) uint64 { return binary.BigEndian.Uint64(key[1:]) }

// State is the key of a range's state record.
func State(rangeID uint64) []byte { return rangeKey(rangeID, 's') }

// Outcome is the key of a request's result. The base index leads, so that old outcomes form one span.
func Outcome(rangeID, baseIndex uint64, requestID []byte) []byte {
	return append(binary.BigEndian.AppendUint64(rangeKey(rangeID, 'o'), baseIndex), requestID...)
}

// Dropped is the key that marks a table as deleted from a range.
func Dropped(rangeID, tableID uint64) []byte {
	return binary.BigEndian.AppendUint64(rangeKey(rangeID, 'd'), tableID)
}

// AllDropped spans a range's Dropped keys.
func AllDropped(rangeID uint64) Span { return rangeKeys(rangeID, 'd') }

// TableState is the key of what a range knows of a table.
func TableState(rangeID, tableID uint64) []byte {
	return binary.BigEndian.AppendUint64(rangeKey(rangeID, 't'), tableID)
}

// TableStates spans a range's TableState keys.
func TableStates(rangeID uint64) Span { return rangeKeys(rangeID, 't') }

// IndexPrefix starts the key of each entry of one index in a range.
func IndexPrefix(rangeID, tableID, indexID uint64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(rangeKey(rangeID, 'i'), tableID), indexID)
}

// IndexOf returns the id of the index that an entry is in.
func IndexOf(entry []byte) uint64 { return TrailingID(entry[:len(IndexPrefix(0, 0, 0))]) }

// Index spans those entries.
func Index(rangeID, tableID, indexID uint64) Span {
	return WithPrefix(IndexPrefix(rangeID, tableID, indexID))
}

// Indexes spans the entries of all of a table's indexes in a range.
func Indexes(rangeID, tableID uint64) Span {
	return Span{IndexPrefix(rangeID, tableID, 0), IndexPrefix(rangeID, tableID+1, 0)}
}

// AllIndexes spans the entries of every index in a range.
func AllIndexes(rangeID uint64) Span { return rangeKeys(rangeID, 'i') }

// TrailingID returns the id at the end of a Replica or Dropped key.
func TrailingID(key []byte) uint64 { return binary.BigEndian.Uint64(key[len(key)-8:]) }

// CatalogRecord is the key of the catalog's record with the given name.
func CatalogRecord(name string) []byte { return append(rangeKey(CatalogID, 'c'), name...) }

// CatalogRecords spans every CatalogRecord key.
func CatalogRecords() Span { return rangeKeys(CatalogID, 'c') }

// AuditRecord is the key of a record of the catalog's audit trail. Those from before 1970 sort as if from then.
func AuditRecord(time int64, id uint64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(rangeKey(CatalogID, 'a'), uint64(max(0, time))), id)
}

// AuditRecords spans the records from one time up to another.
func AuditRecords(since, until int64) Span { return Span{AuditRecord(since, 0), AuditRecord(until, 0)} }

// AllAuditRecords spans every AuditRecord key.
func AllAuditRecords() Span { return rangeKeys(CatalogID, 'a') }
