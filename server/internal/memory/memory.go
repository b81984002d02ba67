// Package memory chooses a node's memory budget, and holds Go's collector to it.
package memory

import (
	"errors"
	"log/slog"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	// Min is the least budget in which a node can serve the largest legal request.
	Min = 256 << 20
	// maxDefault is the budget of a node that has plenty.
	maxDefault = 1 << 30
)

// Adopt holds the collector to a budget for the rest of the process's life, and returns that budget.
// With 0, it is one that fits the limit of the process's control group.
func Adopt(budget int64, logger *slog.Logger) int64 {
	if budget == 0 {
		budget = fitting(memlimit.FromCgroup, logger)
	}
	keepWithin(budget)
	return budget
}

func fitting(containerLimit func() (uint64, error), logger *slog.Logger) int64 {
	limit, err := containerLimit()
	if err != nil {
		if !errors.Is(err, memlimit.ErrNoLimit) && !errors.Is(err, memlimit.ErrNoCgroup) && !errors.Is(err, memlimit.ErrCgroupsNotSupported) {
			logger.Info("cannot read the container's memory limit; if it has one, give --memory", "error", err)
		}
		return maxDefault
	}
	// The kernel charges the container for socket buffers and unwritten pages too.
	budget := int64(min(limit/8*7, maxDefault))
	if budget < Min {
		logger.Warn("the container's memory limit is too low, so heavy load may get the node killed",
			"limit_mib", limit>>20, "needed_mib", (Min/7*8)>>20+1)
	}
	return max(budget, Min)
}
