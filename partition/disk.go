package partition

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/partition/internal/consensus"
	"trestle/proto/wait"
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

func reserveOf(usage vfs.DiskUsage) uint64 {
	return min(max(usage.TotalBytes/reserveDivisor, minReserve), maxReserve)
}

func (d *disk) room() consensus.Room {
	usage := d.reading()
	switch reserve := reserveOf(usage); {
	case usage.TotalBytes == 0 || usage.AvailBytes >= reserve:
		return consensus.RoomAmple
	case usage.AvailBytes >= reserve/2:
		return consensus.RoomLow
	default:
		return consensus.RoomScarce
	}
}

func (d *disk) low() bool { return d.room() >= consensus.RoomLow }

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
	for wait.Pause(n.ctx, diskCheckInterval) {
		n.checkDisk()
	}
}
