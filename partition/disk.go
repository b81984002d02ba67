package partition

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/partition/rounds"
)

const (
	diskCheckInterval = 200 * time.Millisecond
	// The reserve is this part of the disk, within the bounds below. Compactions need room to give room back.
	reserveDivisor = 50
	minReserve     = 256 << 20
	maxReserve     = 1 << 30
)

var errDiskLow = errors.New("the disk is nearly full")

// disk is the last reading of the space on the node's disk. A store in memory has none, and never fills.
type disk struct {
	usage atomic.Pointer[vfs.DiskUsage]
}

func (d *disk) reading() vfs.DiskUsage {
	if usage := d.usage.Load(); usage != nil {
		return *usage
	}
	return vfs.DiskUsage{}
}

func (d *disk) below(partOfReserve uint64) bool {
	usage := d.reading()
	return usage.TotalBytes > 0 && usage.AvailBytes < min(max(usage.TotalBytes/reserveDivisor, minReserve), maxReserve)/partOfReserve
}

// low is when a leader takes only deletes, and no replica takes a snapshot.
func (d *disk) low() bool { return d.below(1) }

// full is when a follower stops taking entries. It comes later than low, so that deletes can still commit.
func (d *disk) full() bool { return d.below(2) }

func (n *Node) checkDisk() {
	usage, err := n.cfg.FS.GetDiskUsage(n.cfg.Path)
	if err != nil {
		return
	}
	wasLow := n.disk.low()
	n.disk.usage.Store(&usage)
	if low := n.disk.low(); low && !wasLow {
		n.cfg.Logger.Warn("the disk is nearly full; refusing writes other than deletes", "free_bytes", usage.AvailBytes)
	} else if wasLow && !low {
		n.cfg.Logger.Info("the disk has room again", "free_bytes", usage.AvailBytes)
	}
}

func (n *Node) watchDisk() {
	for rounds.Pause(n.ctx, diskCheckInterval) {
		n.checkDisk()
	}
}
