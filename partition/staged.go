package partition

import (
	"sync/atomic"

	"trestle/partition/rounds"
)

// stagedWrites is a replica's part in finishing the writes that its table.Machine has staged.
type stagedWrites struct {
	stepping atomic.Bool
	// finished is raised when one is, and when the steps stop.
	finished rounds.Signal
}
