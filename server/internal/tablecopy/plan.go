package tablecopy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// plan is what has to be done for one table. Making it writes nothing.
type plan struct {
	table table
	// create says that the target lacks the table, and occupied that it has entities which no checkpoint accounts for.
	create, occupied bool
	// empty says that the target has no entities.
	empty    bool
	settings settings
	// policies is nil if the target's are to stay as they are. revoked names those of the target that it leaves out.
	policies []policy
	revoked  []string
	// inherited is what the ledger has, and inherits what it is to have once the target has its settings.
	// They are the same for a kind of setting that this run can't read.
	inherited, inherits inherited
	// resumed is nil for a copy from the start.
	resumed *checkpoint
}

var errSameTable = errors.New("the source and the target are the same table, or one is a restored backup of the other: their ETags are equal")

// planAll checks every table, so that a refusal comes before the first write.
func (j *Job) planAll(ctx context.Context, tables []table) ([]plan, error) {
	plans := make([]plan, len(tables))
	err := eachTable(ctx, tables, func(ctx context.Context, i int) (err error) {
		plans[i], err = j.plan(ctx, tables[i])
		return err
	})
	if err != nil {
		return nil, err
	}
	var occupied []string
	for _, p := range plans {
		if p.occupied && !j.options.Overwrite {
			occupied = append(occupied, p.table.target)
		}
	}
	if len(occupied) > 0 {
		return nil, fmt.Errorf("the target already has entities in %s: give --overwrite to replace those with the same keys, --mirror to delete the others too, or --verify-only to compare",
			strings.Join(occupied, ", "))
	}
	return plans, nil
}

func (j *Job) plan(ctx context.Context, t table) (p plan, err error) {
	p.table = t
	inSource, err := j.source.first(ctx, t.source, "", 1)
	if err != nil {
		return p, err
	}
	inTarget, err := j.target.first(ctx, t.target, "", 2)
	switch p.create = isMissingTable(err); {
	case p.create && j.target.onlyTable() != "":
		return p, errors.New("the target lacks it, and a table SAS cannot create a table: create it first")
	case !p.create && err != nil:
		return p, err
	}
	if len(inTarget) > 0 {
		if same, err := j.sharesETag(ctx, t, inSource); err != nil {
			return p, err
		} else if same {
			return p, errSameTable
		}
	}
	if len(inTarget) > 0 && !j.options.Restart && !j.options.Mirror {
		if p.resumed, err = j.resumable(ctx, t, inTarget); err != nil {
			return p, err
		}
	}
	p.empty, p.occupied = len(inTarget) == 0, len(inTarget) > 0 && p.resumed == nil
	if j.options.Mirror {
		if p.inherited, err = j.ledger.of(t).inherited(); err != nil {
			return p, err
		}
		p.inherits = p.inherited
	}
	if p.settings, err = j.planSettings(ctx, &p); err != nil {
		return p, err
	}
	p.policies, err = j.planPolicies(ctx, &p)
	return p, err
}

// sharesETag reports whether the target has the source's first entity, if any, with its ETag.
// One account can have many addresses, but two never give an entity the same ETag.
func (j *Job) sharesETag(ctx context.Context, t table, inSource []entity) (bool, error) {
	if len(inSource) == 0 {
		return false, nil
	}
	twin, err := j.target.find(ctx, t.target, inSource[0].key)
	return err == nil && twin.etag == inSource[0].etag, err
}

// resumable returns the table's checkpoint, if it has one that still holds.
func (j *Job) resumable(ctx context.Context, t table, inTarget []entity) (*checkpoint, error) {
	c, err := j.readCheckpoint(t)
	if c == nil {
		return nil, err
	}
	source, err := j.source.find(ctx, t.source, c.Witness)
	if err != nil {
		return nil, err
	}
	target, err := j.target.find(ctx, t.target, c.Witness)
	if err != nil {
		return nil, err
	}
	onlyWitnessWritten := c.TargetETag == "" && len(inTarget) == 1 && target.exists()
	var reason string
	switch {
	case c.Overwrite != j.options.Overwrite:
		reason = "only one of the two runs has --overwrite"
	case time.Since(c.Saved) > checkpointLife:
		reason = "it is over a week old"
	case source.etag != c.SourceETag:
		reason = "the source has changed since"
	case !onlyWitnessWritten && (!target.exists() || target.etag != c.TargetETag):
		reason = "the target has changed since"
	case c.Done && c.Overwrite:
		j.notify("%s: an earlier run copied all of it, and it is read again for what has changed since.", t)
		return nil, nil
	default:
		return c, nil
	}
	j.notify("%s: an earlier copy cannot be resumed, as %s.", t, reason)
	return nil, nil
}

func (j *Job) planPolicies(ctx context.Context, p *plan) ([]policy, error) {
	if !j.reachesPolicies() {
		return nil, nil
	}
	source, err := j.source.policies(ctx, p.table.source)
	if errors.Is(err, errNoPolicies) {
		return nil, nil
	}
	if err != nil || len(source)+len(p.inherited.PolicyIDs) == 0 {
		return nil, err
	}
	p.inherits.PolicyIDs = nil
	for _, policy := range source {
		p.inherits.PolicyIDs = append(p.inherits.PolicyIDs, policy.ID)
	}
	if p.create {
		return source, nil
	}
	target, err := j.target.policies(ctx, p.table.target)
	if errors.Is(err, errNoPolicies) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	kept := []policy{} // Not nil, which would leave the target its last policy.
	for _, policy := range target {
		if slices.Contains(p.inherited.PolicyIDs, policy.ID) && indexOfPolicy(source, policy.ID) < 0 {
			p.revoked = append(p.revoked, policy.ID)
		} else {
			kept = append(kept, policy)
		}
	}
	merged, err := mergePolicies(source, kept, j.options.Overwrite)
	if slices.Equal(merged, target) {
		return nil, err
	}
	return merged, err
}
