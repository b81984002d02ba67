package tablecopy

import (
	"context"
	"fmt"

	"trestle/client"
)

// store makes the target hold a batch. It inserts, and looks at what is there only when that fails.
// So it is safe to repeat, leaves equal entities untouched, and can replace nothing unless told to overwrite.
func (j *Job) store(ctx context.Context, table string, batch []entity) error {
	for thorough := false; ; thorough = true {
		_, conflict := j.target.write(ctx, table, insert, batch)
		if !hasCode(conflict, "EntityAlreadyExists") {
			return conflict
		}
		thorough = thorough || len(batch) == 1
		stored, err := j.storedDigests(ctx, table, batch, thorough)
		if err != nil {
			return err
		}
		var absent, different []entity
		for _, e := range batch {
			if digest, found := stored[e.key]; !found {
				absent = append(absent, e)
			} else if digest != e.digest {
				different = append(different, e)
			}
		}
		if thorough && len(absent) == len(batch) {
			return conflict
		}
		if err := j.replace(ctx, table, different); err != nil {
			return err
		}
		batch = absent
	}
}

// storedDigests reads what the target has under a batch's keys. The quick way is one query for the
// range of rows, which misses some if the target sorts them differently. The thorough way asks for each.
func (j *Job) storedDigests(ctx context.Context, table string, batch []entity, thorough bool) (map[key]uint64, error) {
	stored := map[key]uint64{}
	if thorough {
		for _, e := range batch {
			found, err := j.target.find(ctx, table, e.key)
			if err != nil {
				return nil, err
			}
			if found.exists() {
				stored[e.key] = found.digest
			}
		}
		return stored, nil
	}
	first, last := batch[0].key, batch[len(batch)-1].key
	filter := fmt.Sprintf("PartitionKey eq %s and RowKey ge %s and RowKey le %s", client.Quote(first.Partition), client.Quote(first.Row), client.Quote(last.Row))
	for p, err := range j.target.pages(ctx, query{table: table, filter: filter, pageSize: len(batch)}) {
		if err != nil {
			return nil, err
		}
		for _, e := range p.entities {
			stored[e.key] = e.digest
		}
		if len(stored) >= maxPageSize {
			break // The range is mostly of rows that the source doesn't have.
		}
	}
	return stored, nil
}

func (j *Job) replace(ctx context.Context, table string, batch []entity) error {
	if len(batch) > 0 && !j.options.Overwrite {
		return fmt.Errorf("%v: the target has a different entity with these keys, which only --overwrite replaces", batch[0].key)
	}
	for part := range addressable(batch) {
		if _, err := j.target.write(ctx, table, upsert, part); err != nil {
			return err
		}
	}
	return nil
}
