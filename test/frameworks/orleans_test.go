package frameworks

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"trestle/client"
	"trestle/test/driver"
	"trestle/test/must"
)

const (
	deployment = "cluster"
	versionRow = "VersionRow" // It sorts after the silos' rows.
	silos      = 150
)

func member(rowKey string, changes int32) client.Entity {
	return entity(deployment, rowKey, client.Property{Name: "Changes", Value: changes})
}

func changesOf(e client.Entity) int32 { return e.Properties[0].Value.(int32) }

func changed(e client.Entity) driver.Op { return replace(at(e.ETag, member(e.RowKey, changesOf(e)+1))) }

// A silo reads the whole partition, and then changes one row together with the version row, guarded by both ETags.
// Here each such batch adds one to both rows, so in any snapshot the version is the sum of the others.
func orleansMembership(t *testing.T, tb table) {
	const changesByEachWriter = 25
	tb.write(insert(member(versionRow, 0)))
	var joins []driver.Op
	for i := range silos {
		joins = append(joins, insert(member(fmt.Sprintf("10.0.0.%03d-11111-1", i), 0)))
	}
	for batch := range slices.Chunk(joins, 100) {
		tb.write(batch...)
	}
	before, err := readMembership(t.Context(), tb.nodes[0], tb.name)
	must.OK(t, err)

	ctx, cancel := context.WithTimeout(t.Context(), must.Timeout)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	var accepted atomic.Int32
	total := int32(changesByEachWriter * len(tb.nodes))
	for i, node := range tb.nodes {
		group.Go(func() error {
			for made := 0; made < changesByEachWriter; {
				rows, err := readMembership(ctx, node, tb.name)
				if err != nil {
					return err
				}
				switch _, err := node.Write(ctx, tb.name, changed(rows[i]), changed(rows[silos])); {
				case err == nil:
					made++
					accepted.Add(1)
				case driver.Code(err) != "UpdateConditionNotSatisfied" || driver.Culprit(err) != 1:
					return err
				}
			}
			return nil
		})
		group.Go(func() error {
			for seen := int32(0); seen < total; {
				least := max(seen, accepted.Load())
				rows, err := readMembership(ctx, node, tb.name)
				if err != nil {
					return err
				}
				if seen = changesOf(rows[silos]); seen < least {
					return fmt.Errorf("%v read version %d after %d", node, seen, least)
				}
			}
			return nil
		})
	}
	must.OK(t, group.Wait())

	// The last silo's own row is as it was, but its view of the version is old.
	tb.expectRefusal("UpdateConditionNotSatisfied", 1, changed(before[silos-1]), changed(before[silos]))
	after, err := readMembership(t.Context(), tb.nodes[0], tb.name)
	must.OK(t, err)
	if version := changesOf(after[silos]); version != total {
		t.Errorf("the version is %d after %d changes", version, total)
	}
}

// readMembership fails unless the partition comes as one page, and as a snapshot.
func readMembership(ctx context.Context, node driver.Driver, table string) ([]client.Entity, error) {
	page, err := node.Query(ctx, table, client.Query{Filter: "PartitionKey eq '" + deployment + "'"})
	if err != nil {
		return nil, err
	}
	if len(page.Entities) != silos+1 || page.Next != "" {
		return nil, fmt.Errorf("the page has %d rows and the token %q", len(page.Entities), page.Next)
	}
	var sum int32
	for _, silo := range page.Entities[:silos] {
		sum += changesOf(silo)
	}
	if version := changesOf(page.Entities[silos]); version != sum {
		return nil, fmt.Errorf("%v gave a page with version %d but %d changes", node, version, sum)
	}
	return page.Entities, nil
}

// A grain's state is cut into as many as 15 properties of 64 KiB.
func orleansGrainState(_ *testing.T, tb table) {
	state := func(chunks int) client.Entity {
		e := entity("service_grain_42", "profile")
		for i := range chunks {
			e.Set(fmt.Sprint("Data", i), bytes.Repeat([]byte{byte(i), 0xff}, 32<<10))
		}
		return e
	}
	first := tb.write(insert(state(15)))
	tb.expectPage(client.Query{}, at(first, state(15)))
	second := tb.write(replace(at(first, state(2))))
	tb.expectRefusal("UpdateConditionNotSatisfied", client.NoOperation, replace(at(first, state(15))))
	tb.expectRefusal("EntityTooLarge", client.NoOperation, replace(at(second, state(16))))
	tb.expectPage(client.Query{}, at(second, state(2)))
}

// A silo reads the reminders in its arc of a ring of hashes. An arc that wraps round is an "or" of two ranges.
//
// A full page looks a little way ahead for the next match, and its token says where it stopped. So with many
// rows between the ranges and after them, tokens show whether those rows are read or passed over.
func orleansReminders(t *testing.T, tb table) {
	const arc = "(PartitionKey gt 'service_' and PartitionKey le 'service_20000000') or " +
		"(PartitionKey gt 'service_E0000000' and PartitionKey lt 'service`')"
	low, high := entity("service_10000000", "wake"), entity("service_F0000000", "wake")
	low.ETag, high.ETag = tb.write(insert(low)), tb.write(insert(high))
	const between, beyond = "service_80000000", "unrelated_00000000"
	for _, partitionKey := range []string{between, beyond} {
		for batch := range 12 {
			ops := make([]driver.Op, 100)
			for i := range ops {
				ops[i] = insert(entity(partitionKey, fmt.Sprint(batch, "-", i)))
			}
			tb.write(ops...)
		}
	}
	tb.expectPage(client.Query{Filter: arc}, low, high)

	stopOf := func(filter string, pageSize int) string {
		token := tb.page(client.Query{Filter: filter, PageSize: pageSize}).Next
		if token == "" {
			return "the end"
		}
		return tb.page(client.Query{Token: token, PageSize: 1}).Entities[0].PartitionKey
	}
	for filter, want := range map[string][2]string{
		arc: {high.PartitionKey, "the end"},
		// This matches the same rows but has to be a scan, which shows that the tokens tell the two apart.
		arc + " or Missing eq true": {between, beyond},
	} {
		if got := [2]string{stopOf(filter, 1), stopOf(filter, 2)}; got != want {
			t.Errorf("pages of one row and of two stopped at %q, want %q, for %s", got, want, filter)
		}
	}
}
