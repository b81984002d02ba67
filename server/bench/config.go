package bench

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

const (
	// The defaults of "trestle bench".
	DefaultClients, DefaultEntities, DefaultEntitySize = 64, 1000, 1 << 10

	defaultPartitions = 100
	maxClients        = 10_000
	maxRate           = 1e8
	// batchBytes is the most that a batch's entities may hold, so that it is under Azure's 4 MiB even in base64.
	batchBytes = BatchRows * (28 << 10)
)

// Plan describes one measurement of a table.
type Plan struct {
	Workload string `json:"workload"`
	// Keys defaults to zipfian in YCSB's workloads, and to uniform in the others.
	Keys    Keys `json:"keys"`
	Clients int  `json:"clients"`
	// Rate is the operations to start each second, by whichever client is free. With 0, no client ever waits.
	Rate float64 `json:"rate,omitempty"`
	// WarmUp comes before Duration, and is not measured.
	WarmUp, Duration time.Duration `json:"-"`
	// SkipAudit leaves out the reading back of writes, for a server that is known to keep none.
	SkipAudit bool `json:"-"`
}

// Config describes a table and one measurement of it.
type Config struct {
	Plan
	// With no Partitions there are 100, or one for each 1,000 entities in the workloads that page through one.
	Dataset
	// Preload is how many entities the table starts with.
	Preload int `json:"preloaded"`
}

// Complete checks c, and fills in its defaults.
func (c *Config) Complete() error {
	workload, err := findWorkload(c.Workload)
	if err != nil {
		return err
	}
	if workload.has(longPartitions) {
		c.Partitions = cmp.Or(c.Partitions, c.Preload/PageRows, 1)
	}
	c.Partitions = cmp.Or(c.Partitions, defaultPartitions)
	if workload.has(skewed) {
		c.Keys = cmp.Or(c.Keys, Zipfian)
	}
	c.Keys = cmp.Or(c.Keys, Uniform)

	switch {
	case c.Keys != Uniform && c.Keys != Zipfian:
		return fmt.Errorf("keys must be %s or %s, not %q", Uniform, Zipfian, c.Keys)
	case !(c.Rate >= 0 && c.Rate <= maxRate):
		return fmt.Errorf("the rate must be from 0 to %.0f a second, not %v", maxRate, c.Rate)
	case c.Duration <= 0:
		return errors.New("the duration must be positive")
	case c.WarmUp < 0:
		return errors.New("the warm-up cannot be negative")
	case workload.has(needsEntities) && c.Preload == 0:
		return fmt.Errorf("the %s workload needs at least one entity to be preloaded", c.Workload)
	case workload.has(ownsEntities) && c.Preload < c.Clients:
		return fmt.Errorf("the %s workload needs an entity for each of its %d clients, but has %d", c.Workload, c.Clients, c.Preload)
	case workload.has(batches) && c.EntitySize > batchBytes/BatchRows:
		return fmt.Errorf("a batch is at most 4 MiB, so its entities' size must be at most %d bytes, not %d", batchBytes/BatchRows, c.EntitySize)
	}
	return cmp.Or(
		checkRange("the number of clients", c.Clients, 1, maxClients),
		checkRange("the number of entities", c.Preload, 0, MaxEntities),
		c.validate(),
	)
}

func (d Dataset) validate() error {
	return cmp.Or(
		checkRange("the number of partitions", d.Partitions, 1, MaxPartitions),
		checkRange("an entity's size in bytes", d.EntitySize, MinEntitySize, MaxEntitySize),
	)
}

func checkRange(what string, value, least, most int) error {
	if value < least || value > most {
		return fmt.Errorf("%s must be from %d to %d, not %d", what, least, most, value)
	}
	return nil
}
