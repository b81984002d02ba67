package store

import (
	"context"
	"errors"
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

var ErrDiskLow = errors.New("the disk is nearly full")

// Usage returns the last reading of the space on the disk. A store in memory has none, and never fills.
func (s *Store) Usage() vfs.DiskUsage {
	if usage := s.usage.Load(); usage != nil {
		return *usage
	}
	return vfs.DiskUsage{}
}

func ReserveOf(usage vfs.DiskUsage) uint64 {
	return min(max(usage.TotalBytes/reserveDivisor, minReserve), maxReserve)
}

func (s *Store) Room() consensus.Room {
	usage := s.Usage()
	switch reserve := ReserveOf(usage); {
	case usage.TotalBytes == 0 || usage.AvailBytes >= reserve:
		return consensus.RoomAmple
	case usage.AvailBytes >= reserve/2:
		return consensus.RoomLow
	default:
		return consensus.RoomScarce
	}
}

func (s *Store) Low() bool { return s.Room() >= consensus.RoomLow }

func (s *Store) CheckDisk() {
	usage, err := s.FS.GetDiskUsage(s.Path)
	if err != nil {
		return
	}
	wasLow := s.Low()
	s.usage.Store(&usage)
	if low := s.Low(); low && !wasLow {
		s.Logger.Warn("the disk is nearly full; refusing writes other than deletes", "free_bytes", usage.AvailBytes)
	} else if wasLow && !low {
		s.Logger.Info("the disk has room again", "free_bytes", usage.AvailBytes)
	}
}

func (s *Store) watchDisk(ctx context.Context) {
	for wait.Pause(ctx, diskCheckInterval) {
		s.CheckDisk()
	}
}
