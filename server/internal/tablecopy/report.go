package tablecopy

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"sync"

	"trestle/server/internal/human"
)

// A report gets every difference, as JSON Lines.
type report struct {
	mu  sync.Mutex
	out io.Writer
}

type reportLine struct {
	Table       string `json:"table"`
	TargetTable string `json:"target_table,omitempty"`
	Difference  string `json:"difference"`
	// Detail is for a difference that is not about an entity.
	Detail string `json:"detail,omitempty"`
	// Action is what a mirror does about it.
	Action       string          `json:"action,omitempty"`
	PartitionKey *string         `json:"partition_key,omitempty"`
	RowKey       *string         `json:"row_key,omitempty"`
	Source       json.RawMessage `json:"source,omitempty"`
	Target       json.RawMessage `json:"target,omitempty"`
}

func (l reportLine) of(t table) reportLine {
	if l.Table = t.source; t.target != t.source {
		l.TargetTable = t.target
	}
	return l
}

func entityLine(t table, k key, source, target entity) reportLine {
	l := reportLine{Difference: "different", PartitionKey: &k.Partition, RowKey: &k.Row, Source: source.body, Target: target.body}
	if !source.exists() {
		l.Difference = "only-in-target"
	} else if !target.exists() {
		l.Difference = "only-in-source"
	}
	return l.of(t)
}

func (r *report) add(l reportLine) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	encoder := json.NewEncoder(r.out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(l); err != nil {
		return fmt.Errorf("write a difference: %w", err)
	}
	return nil
}

// reportChanges comes before a batch is written, so that whatever the target loses is in the report.
func (j *Job) reportChanges(ctx context.Context, t table, batch []entity) (err error) {
	for i := 0; j.report != nil && i < len(batch) && err == nil; i++ {
		source, target := batch[i], entity{}
		if source.action != add {
			if target, err = j.target.find(ctx, t.target, source.key); err != nil {
				return err
			}
		}
		line := entityLine(t, source.key, source, target)
		line.Action = [...]string{add: "add", change: "change", drop: "delete"}[source.action]
		err = j.report.add(line)
	}
	return err
}

// reportEntities is compareEntities with no limit, for which it needs room on disk.
func (j *Job) reportEntities(ctx context.Context, t table) error {
	s := survey{job: j, table: t, ledger: j.ledger.of(t)}
	if _, err := s.run(ctx, nil); err != nil {
		return err
	}
	j.compared.Add(s.inSource)
	count := s.found.total()
	if j.differences.Add(count); count == 0 {
		j.notifySame(t, s.inSource)
		return nil
	}
	j.notify("%s: %s only in the source, %d different, %d only in the target.", t, human.Entities(s.found.Added), s.found.Changed, s.found.Deleted)
	return s.eachPending(ctx, func(ctx context.Context, run []pending) (err error) {
		for _, p := range run {
			var found [2]entity
			for side, service := range j.sides() {
				if found[side], err = service.find(ctx, t.on(side), p.key); err != nil {
					return err
				}
			}
			line := entityLine(t, p.key, found[sourceSide], found[targetSide])
			if found[sourceSide].digest == found[targetSide].digest {
				line.Difference, line.Detail = "different", changedMeanwhile
			}
			if err := j.report.add(line); err != nil {
				return err
			}
		}
		return nil
	})
}
