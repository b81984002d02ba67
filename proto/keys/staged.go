package keys

import "encoding/binary"

// StagedOp is the key of one operation of a table's staged write. Those that are left are numbered from 0.
func StagedOp(rangeID, tableID uint64, n int) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(rangeKey(rangeID, 'w'), uint32(n)), tableID)
}

// StagedOps spans a range's StagedOp keys. Each has its table as its TrailingID.
func StagedOps(rangeID uint64) Span { return rangeKeys(rangeID, 'w') }
