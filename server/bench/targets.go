package bench

import (
	"context"
	"errors"
	"time"
)

// Target is one of Azure Table storage's published scalability targets, which are for entities of 1 KiB.
type Target struct {
	Name string `json:"name"`
	// PerSecond counts entities and transactions alike, as each request has one entity.
	PerSecond float64 `json:"per_second"`
	Met       bool    `json:"met"`
	Result    Result  `json:"result"`
}

// CheckTargets measures each target in turn, in a new table, and returns those that it finished.
// Azure does not say what the account's transactions are, so both reads and inserts are held to its target.
func CheckTargets(ctx context.Context, store func() (Store, error), clients int, warmUp, duration time.Duration, progress Progress) ([]Target, error) {
	var targets []Target
	for _, t := range []struct {
		name, workload string
		partitions     int
		perSecond      float64
	}{
		{"One partition, inserts", "insert", 1, 2000},
		{"One account, point reads", "read", defaultPartitions, 20_000},
		{"One account, inserts", "insert", defaultPartitions, 20_000},
	} {
		s, err := store()
		if err != nil {
			return targets, err
		}
		plan := Plan{Workload: t.workload, Clients: clients, WarmUp: warmUp, Duration: duration}
		result, err := Run(ctx, s, Config{plan, Dataset{1 << 10, t.partitions}, DefaultEntities}, progress)
		if err := errors.Join(err, s.Close()); err != nil {
			return targets, err
		}
		targets = append(targets, Target{t.name, t.perSecond, result.Err() == nil && result.OperationsPerSecond >= t.perSecond, result})
	}
	return targets, nil
}
